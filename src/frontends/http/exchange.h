#pragma once

#include <map>

#include "frontends/common/origin.h"
#include "frontends/common/services.h"
#include "lib/json/arguments.h"
#include "lib/net/http.h"
#include "lib/net/websocket.h"

namespace carrel::frontends {
class CliFrontend;
}

namespace carrel::frontends::http {

class McpSessions;

// What the requests of one server share.
struct Shared {
  const Services& services;
  CliFrontend& cli;
  McpSessions& mcp;
  // For JSON that is too large to parse on the loop.
  Worker& parser;
};

int http_status(Code code);

inline constexpr std::string_view kJsonType = "application/json";
inline constexpr std::string_view kEventsType = "text/event-stream";
inline constexpr std::string_view kBytesType = "application/octet-stream";
// A browser can give a WebSocket no header, so it offers the protocols "carrel" and "bearer.TOKEN".
inline constexpr std::string_view kBearerProtocol = "bearer.";

// One request and its response.
class Exchange {
 public:
  Exchange(const Shared& shared, std::shared_ptr<net::Socket> socket);

  const Shared& shared() const { return shared_; }
  const Services& services() const { return shared_.services; }
  Conversations& conversations() const { return shared_.services.conversations; }
  const net::Head& head() const { return reader_.head(); }
  const std::shared_ptr<net::Socket>& socket() const { return socket_; }

  // The dispatcher fills these in, and checks them, before a handler runs.
  Origin origin = Origin::remote;
  std::optional<Authority> authority;
  std::map<std::string_view, std::string> path;
  Arguments query;
  Arguments body;

  const Authority* who() const { return &authority.value(); }
  const std::string& id() const { return path.at("id"); }
  Target target() const { return {.conversation = id(), .must_exist = true}; }
  bool wants_events() const { return head().lists("accept", kEventsType); }

  Task<Result<>> read_head() { return reader_.read_head(); }
  Task<Result<std::string>> read_text(size_t limit, std::string_view what);
  // Null for an empty body.
  // With `passes_on`, the numbers of the whole body keep their spelling: see parse_json().
  Task<Result<json::value>> read_json(bool passes_on = false);
  // Passes on a body of any size. The framing gives what must stand before each piece, and after
  // it.
  struct Framing {
    std::string (*before)(uint64_t size) = nullptr;
    std::string_view after;
  };
  Task<Result<uint64_t>> pass_body_to(net::Socket* other, Framing framing);

  // The next part of the body, valid until the next call. Empty at the end. A body that may rest
  // for any time is `patient`.
  Task<Result<std::string_view>> read_piece(bool patient = false);

  bool has_read_body() const { return reader_.finished(); }
  // In a cluster, what read_text() gave, in case the request turns out to be for another node.
  const std::optional<std::string>& held_body() const { return held_body_; }
  // Returns the head of another node's response. Unless its body `is_framed`, the connection ends.
  std::string start_relayed(int status, net::Headers headers, bool is_framed);

  // For the response, an error included.
  void add_header(std::string name, std::string value) {
    headers_.emplace_back(std::move(name), std::move(value));
  }
  // Makes the error that follows a 405.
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

  // For a stream in the handler's own format. The first piece brings the head with it.
  Task<Result<>> send_piece(std::string_view type, std::string_view bytes, bool is_last);
  bool is_answered() const { return phase_ != Phase::unanswered; }

  Result<> check_upgrade() const;
  Task<Result<std::shared_ptr<net::WebSocket>>> upgrade();
  // For a handler that writes the response itself. The connection ends with it.
  void take_over(int status);

  // Completes the response, with the error if it is not too late for that.
  Task<> finish(Result<> outcome);
  int status() const { return status_; }
  bool keeps_connection() const { return keep_alive_; }
  void close_afterwards() { keep_alive_ = false; }

  // Cancelled when the client goes, or the exchange is interrupted.
  Cancellation cancellation;
  void interrupt(Error reason);
  const std::optional<Error>& interruption() const { return interruption_; }
  // It has no end of its own, so a server that is stopping does not wait for it.
  bool is_lasting = false;
  // Another node serves it, and minds its token.
  bool is_relayed = false;

 private:
  enum class Phase : uint8_t { unanswered, events, answered };

  Task<> invite_body();
  std::string start_response(int status, std::string_view type, std::optional<uint64_t> size);
  Task<Result<>> write(std::string bytes);
  Task<Result<>> write_piece(const std::string& bytes);
  Task<> keep_stream_alive();

  const Shared& shared_;
  std::shared_ptr<net::Socket> socket_;
  net::HttpReader reader_;
  net::Headers headers_;
  std::optional<std::string> held_body_;
  Phase phase_ = Phase::unanswered;
  int status_ = 0;
  bool keep_alive_ = true;
  bool invited_ = false;
  std::optional<Error> interruption_;
  Mutex writing_;
  Event phase_changed_;
  std::optional<SideTask> heartbeat_;
};

}  // namespace carrel::frontends::http
