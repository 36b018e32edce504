#pragma once

#include <deque>
#include <functional>
#include <map>

#include "lib/net/http_stream.h"

struct nghttp2_session;

namespace carrel::net {

class Http2Connection;

// An exchange on a connection that speaks HTTP/2. A request's :authority is its `host` header.
// Destroying it before its end resets it.
class Http2Stream final : public HttpStream {
 public:
  explicit Http2Stream(std::shared_ptr<Http2Connection> connection, int32_t id = 0);
  ~Http2Stream() override;

  Task<Result<Head>> read_head() override;
  bool has_more() const override { return has_more_; }
  bool has_arrived() const override { return !input_.empty() || has_input_ended_; }
  Task<Result<std::string_view>> read_body() override;
  Headers trailers() const override { return trailers_; }
  void start(const Head& head, bool has_body) override;
  Task<bool> write(std::string_view piece) override;
  Task<bool> finish(std::string_view piece, Headers trailers) override;
  void abort() override;

  // Resets it with one of HTTP/2's error codes, or with zero to say that no more input is needed.
  void reset(uint32_t code);
  // Set if either side has reset it, or the connection has ended first.
  std::optional<uint32_t> reset_code() const { return reset_code_; }
  // Called when the peer does that.
  std::function<void()> on_reset;

 private:
  friend class Http2Connection;

  void take_header(std::string_view name, std::string_view value);
  void take_end_of_headers(bool ends_stream);
  void take_close(uint32_t code);
  void release_piece();

  std::shared_ptr<Http2Connection> connection_;
  // Zero until a request has been started.
  int32_t id_;
  Event changed_;
  Head arriving_;
  size_t arriving_bytes_ = 0;
  // Each with whether more follows it.
  std::deque<std::pair<Head, bool>> heads_;
  bool has_final_head_ = false;
  std::string input_;
  std::string piece_;
  Headers trailers_;
  bool has_input_ended_ = false;
  bool has_more_ = false;
  // The writer waits until the library has taken all of this.
  std::string_view output_;
  std::optional<Headers> ending_;
  bool has_output_ended_ = false;
  bool is_closed_ = false;
  bool is_wide_ = false;
  std::optional<uint32_t> reset_code_;
};

// One HTTP/2 connection, through nghttp2. Flow control bounds what it holds for slow readers.
class Http2Connection : public std::enable_shared_from_this<Http2Connection> {
 public:
  static constexpr uint32_t kInternalError = 2;
  static constexpr uint32_t kRefusedStream = 7;

  // The socket must outlive run().
  Http2Connection(Loop& loop, Socket& socket, Peer peer);
  Http2Connection(const Http2Connection&) = delete;
  Http2Connection& operator=(const Http2Connection&) = delete;
  ~Http2Connection();

  // Called with each stream that a client opens, once its head is whole.
  std::function<void(std::unique_ptr<Http2Stream>)> on_stream;
  // Called when the peer says that it takes no new streams.
  std::function<void()> on_goaway;

  // Reads and writes until the connection ends. Fails if the peer breaks the protocol.
  Task<Result<>> run();
  // Lets the open streams finish, and then ends the connection.
  void go_away();

 private:
  friend class Http2Stream;
  struct Callbacks;

  Task<Result<>> read_frames();
  Task<> write_frames();
  Http2Stream* find(int32_t id) const;
  // False if the peer sends frames that carry nothing much faster than frames that do.
  bool count_frame(bool carries_data);

  Loop& loop_;
  Socket& socket_;
  Peer peer_;
  nghttp2_session* session_ = nullptr;
  std::map<int32_t, Http2Stream*> streams_;
  std::map<int32_t, std::unique_ptr<Http2Stream>> unclaimed_;
  Event has_output_;
  bool is_ended_ = false;
  bool has_goaway_ = false;
  size_t wide_streams_ = 0;
  int64_t frames_allowed_;
  Clock::time_point counted_ = Clock::now();
};

}  // namespace carrel::net
