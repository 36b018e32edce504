#pragma once

#include <map>
#include <memory>

#include "ipc/time_limit.h"
#include "lib/async/pacer.h"
#include "lib/json/rpc.h"
#include "lib/net/http.h"

namespace carrel::tools {

// One connection to an MCP server, over any transport, in a handshake or the stateless version of
// the protocol. No message is ever sent twice. An error is tool_unavailable only if the server
// cannot have acted on the request.
class Peer : public std::enable_shared_from_this<Peer> {
 public:
  using OnProgress = std::function<void(const json::object&)>;
  struct Extras {
    OnProgress on_progress;
    net::Headers headers;
  };

  Peer(Loop& loop, std::string key) : loop_(loop), key_(std::move(key)), pacer_(loop) {}
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  Task<Result<>> greet(Cancellation* cancellation);
  // An error's message is worded to follow "the server".
  Task<Result<json::object>> ask(std::string method, json::object params,
                                 Cancellation* cancellation, const Extras* extras = nullptr);
  // The message of `cause` is worded to follow "the server". Its hint, if any, is the tail of the
  // server's standard error.
  void end(Error cause);

  const std::optional<Error>& ending() const { return ending_; }
  bool has_tools() const { return has_tools_; }
  // False if the server's tool list can change without a notification reaching the daemon.
  virtual bool is_heard() const { return true; }
  void on_list_changed(std::function<void()> action) { on_list_changed_ = std::move(action); }

 protected:
  struct Outgoing {
    json::object message;
    net::Headers headers;
    OnProgress on_progress;
    // The whole JSON-RPC response. A message that expects none gets an empty object once it is
    // delivered.
    std::shared_ptr<Promise<Result<json::object>>> answer;
    // Cancelled when nobody is waiting for the answer any more.
    Cancellation abandoned;
  };

  // Must not block, and must ensure that `answer` is given unless the peer ends.
  virtual void transmit(std::shared_ptr<Outgoing> outgoing) = 0;
  virtual void hang_up() = 0;
  // Opens a stream for notifications that belong to no request, if the transport needs one.
  virtual void open_stream() {}
  virtual bool cancels_by_closing() const { return false; }

  void take_text(std::string_view text);
  void take_unreadable(std::string_view id, const Error& why);
  void log_line(std::string_view what, std::string_view text);
  Task<> pace(Clock::time_point began, size_t bytes) { return pacer_.pace(began, bytes); }
  std::shared_ptr<Outgoing> prepare(json::object message);
  void subscribe();

  Loop& loop() const { return loop_; }
  const std::string& version() const { return version_; }
  bool is_stateless() const;
  void list_changed() const;

 private:
  void take(json::value message);
  void notify(std::string_view method, json::object params);
  Task<Result<json::object>> exchange(std::string method, json::object params,
                                      Cancellation* cancellation, const Extras* extras);
  json::object request(std::string_view method, json::object params);

  Loop& loop_;
  std::string key_;
  std::string version_;
  bool has_tools_ = false;
  int64_t last_id_ = 0;
  std::map<int64_t, std::shared_ptr<Outgoing>> open_;
  std::optional<Error> ending_;
  std::function<void()> on_list_changed_;
  size_t lines_logged_ = 0;
  Pacer pacer_;
};

}  // namespace carrel::tools
