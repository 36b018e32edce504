#pragma once

#include <map>
#include <memory>

#include "lib/async/pacer.h"
#include "lib/async/promise.h"
#include "lib/json/rpc.h"
#include "lib/net/http.h"

namespace carrel::tools {

// One connection to an MCP server, over any transport, in a handshake or the stateless version of
// the protocol. No message is ever sent twice. An error is tool_unavailable only if the server
// cannot have acted on the request.
class Peer : public std::enable_shared_from_this<Peer> {
 public:
  using OnProgress = std::function<void(const json::object&)>;
  // Puts a server's question to the caller's user, and returns MCP's ElicitResult.
  using Elicit = std::function<Task<json::object>(json::object question, Cancellation* withdrawn)>;
  struct Extras {
    OnProgress on_progress;
    net::Headers headers;
    Elicit elicit;
  };

  Peer(Loop& loop, std::string key) : loop_(loop), key_(std::move(key)), pacer_(loop) {}
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  // Call this before greet().
  void set_roots(std::vector<std::string> folders) { roots_ = std::move(folders); }
  Task<Result<>> greet(Cancellation* cancellation);
  // An error's message is worded to follow "the server".
  Task<Result<json::object>> ask(std::string method, json::object params,
                                 Cancellation* cancellation, const Extras* extras = nullptr);
  // The message of `cause` is worded to follow "the server". Its hint, if any, is the tail of the
  // server's standard error.
  void end(Error cause);

  const std::optional<Error>& ending() const { return ending_; }
  // `feature` is "tools", "resources" or "prompts".
  bool offers(std::string_view feature) const {
    return object_at(&capabilities_, feature) != nullptr;
  }
  // False if the server's tool list can change without a notification reaching the daemon.
  virtual bool is_heard() const { return true; }
  void on_list_changed(std::function<void()> action) { on_list_changed_ = std::move(action); }

 protected:
  struct Outgoing {
    json::object message;
    net::Headers headers;
    OnProgress on_progress;
    Elicit elicit;
    // How many of the server's questions are with the caller, who must wait for those to end.
    size_t questions = 0;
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

  // `during` is the request on whose stream the text came, if the transport tells.
  void take_text(std::string_view text, const Outgoing* during = nullptr);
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
  void take(json::value message, const Outgoing* during);
  void take_request(const json::value& id, const std::string& method, const json::object* params,
                    const Outgoing* during);
  static Task<> pass_question(std::shared_ptr<Peer> self, std::shared_ptr<Outgoing> call,
                              json::value id, json::object question);
  json::object own_capabilities() const;
  json::object roots_result() const;
  // Adds the answers that a result of the type input_required asks for to `params`.
  Task<Result<>> provide_input(const json::object* asked, json::object* params,
                               Cancellation* cancellation, const Extras* extras);
  Task<> await_roots(Cancellation* cancellation);
  void notify(std::string_view method, json::object params);
  Task<Result<json::object>> exchange(std::string method, json::object params,
                                      Cancellation* cancellation, const Extras* extras);
  json::object request(std::string_view method, json::object params);

  Loop& loop_;
  std::string key_;
  std::string version_;
  json::object capabilities_;
  std::vector<std::string> roots_;
  bool has_new_roots_ = false;
  Event question_ended_{loop_};
  int64_t last_id_ = 0;
  std::map<int64_t, std::shared_ptr<Outgoing>> open_;
  std::optional<Error> ending_;
  std::function<void()> on_list_changed_;
  size_t lines_logged_ = 0;
  Pacer pacer_;
};

}  // namespace carrel::tools
