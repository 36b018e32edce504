#pragma once

#include "lib/net/http.h"

namespace carrel::net {

// Who is at the other end of a connection.
enum class Peer : uint8_t { client, server };

// One request and its response, as they pass to and from one peer, in any version of HTTP. One task
// may read while another writes.
class HttpStream {
 public:
  HttpStream() = default;
  HttpStream(const HttpStream&) = delete;
  HttpStream& operator=(const HttpStream&) = delete;
  virtual ~HttpStream() = default;

  // After an interim response, call this again.
  virtual Task<Result<Head>> read_head() = 0;
  // False once nothing more follows the head, neither body nor trailers.
  virtual bool has_more() const = 0;
  // Whether read_body() has something to give without waiting.
  virtual bool has_arrived() const = 0;
  // The next part of the body, valid until the next call. It is empty only at the end.
  virtual Task<Result<std::string_view>> read_body() = 0;
  virtual Headers trailers() const { return {}; }
  // May send some or all of the body straight to `other`, which is quicker than reading it.
  virtual Task<Result<>> splice_body_to(HttpStream* /*other*/) { co_return Result<>(); }

  // The head goes out with the next write. Its own fields say how the body is framed.
  virtual void start(const Head& head, bool has_body) = 0;
  // These two return false if the peer has gone. `piece` may be empty.
  virtual Task<bool> write(std::string_view piece) = 0;
  virtual Task<bool> finish(std::string_view piece, Headers trailers) = 0;
  // Tells the peer that what it has received is incomplete, and ends every wait.
  virtual void abort() = 0;

  // Null if the stream shares its connection with others.
  virtual Socket* socket() const { return nullptr; }
};

// An exchange on a connection that speaks HTTP/1.
class Http1Stream final : public HttpStream {
 public:
  Http1Stream(Socket& socket, Peer peer) : socket_(socket), peer_(peer) {}

  // For a request that another reader has read. read_body() gives `body`, which must stay valid.
  void answer(const Head& request, std::string_view body = {});

  Task<Result<Head>> read_head() override;
  bool has_more() const override;
  bool has_arrived() const override { return !given_body_.empty() || !socket_.unread().empty(); }
  Task<Result<std::string_view>> read_body() override;
  Headers trailers() const override { return reader_ ? reader_->trailers() : Headers(); }
  Task<Result<>> splice_body_to(HttpStream* other) override;
  void start(const Head& head, bool has_body) override;
  Task<bool> write(std::string_view piece) override { return send(piece, ""); }
  Task<bool> finish(std::string_view piece, Headers trailers) override;
  void abort() override { socket_.abort(); }
  Socket* socket() const override { return &socket_; }

  // Whether both messages have been passed whole, and another request may follow.
  bool is_reusable() const;
  // False once a head has said that no other request may follow.
  bool keeps_alive() const { return keeps_alive_; }

 private:
  enum class Framing : uint8_t { none, declared, until_close };

  Task<bool> send(std::string_view piece, std::string ending);

  Socket& socket_;
  Peer peer_;
  std::optional<HttpReader> reader_;
  Framing input_ = Framing::none;
  std::string method_;
  std::string_view given_body_;
  std::string unsent_;
  bool takes_chunks_ = true;
  bool sends_chunks_ = false;
  bool keeps_alive_ = true;
  bool has_finished_ = false;
  bool has_final_head_ = false;
};

// Whether the connection carries something other than HTTP after this response.
bool opens_tunnel(std::string_view method, int status);

}  // namespace carrel::net
