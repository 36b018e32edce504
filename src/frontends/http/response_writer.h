#pragma once

#include "frontends/http/request_reader.h"
#include "ipc/link.h"
#include "lib/net/websocket.h"

namespace carrel::frontends::http {

int http_status(Code code);

inline constexpr std::string_view kJsonType = "application/json";
inline constexpr std::string_view kEventsType = "text/event-stream";
inline constexpr std::string_view kBytesType = "application/octet-stream";

// Writes the response to one request: whole, as a stream of events, or as a WebSocket.
class ResponseWriter {
 public:
  // `on_gone` is cancelled when a write finds that the client has gone.
  ResponseWriter(Loop& loop, std::shared_ptr<net::Socket> socket, const RequestReader& request,
                 Cancellation& on_gone)
      : loop_(loop),
        socket_(std::move(socket)),
        request_(request),
        on_gone_(on_gone),
        writing_(loop),
        phase_changed_(loop) {}

  // Call this when the proxy begins the response. Returns whether the connection goes on after it.
  bool start_relayed(int status, bool may_go_on);

  // Adds a header to the response, even if the response turns out to be an error.
  void add_header(std::string name, std::string value) {
    headers_.emplace_back(std::move(name), std::move(value));
  }
  // Gives the next error the status 405, and an Allow header.
  void refuse_method(std::string allowed);
  // These fail only if the client has gone.
  Task<Result<>> reply(const json::value& value, int status = 200);
  Task<Result<>> reply_text(std::string text, std::string_view type, int status = 200);
  Task<Result<>> reply_empty(int status = 204) { return reply_text("", "", status); }
  Task<Result<>> reply_from(net::Socket* source, uint64_t size);

  Task<Result<>> begin_events();
  bool sends_events() const { return phase_ == Phase::events; }
  Task<Result<>> send_event(std::string_view name, const json::value& data,
                            std::string_view id = {});

  // Sends a piece of a stream in the handler's own format. The first piece also sends the head.
  Task<Result<>> send_piece(std::string_view type, std::string_view bytes, bool is_last);
  bool is_answered() const { return phase_ != Phase::unanswered; }

  Result<> check_upgrade() const;
  Task<Result<std::shared_ptr<net::WebSocket>>> upgrade();
  // Lets a handler write the response to the socket itself. The connection is closed afterwards.
  void take_over(int status);

  // Completes the response, with the error if it is not too late for that.
  Task<> finish(Result<> outcome);
  int status() const { return status_; }
  bool keeps_connection() const { return keep_alive_; }
  void close_afterwards() { keep_alive_ = false; }

 private:
  enum class Phase : uint8_t { unanswered, events, answered };

  const net::Head& head() const { return request_.head(); }
  std::string start_response(int status, std::string_view type, std::optional<uint64_t> size);
  Task<Result<>> write(std::string bytes);
  Task<Result<>> write_piece(const std::string& bytes);
  Task<> keep_stream_alive();

  Loop& loop_;
  std::shared_ptr<net::Socket> socket_;
  const RequestReader& request_;
  Cancellation& on_gone_;
  net::Headers headers_;
  Phase phase_ = Phase::unanswered;
  int status_ = 0;
  bool keep_alive_ = true;
  Mutex writing_;
  Event phase_changed_;
  std::optional<SideTask> heartbeat_;
};

}  // namespace carrel::frontends::http
