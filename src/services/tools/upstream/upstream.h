#pragma once

#include "lib/async/promise.h"
#include "services/tools/upstream/listing.h"
#include "services/tools/upstream/peers.h"

namespace carrel::tools {

// One MCP server, for one conversation. The server is started on demand, and restarted after it
// ends: at once the first time, then with a growing back-off. An error's message is worded to
// follow "the server", and its hint is the tail of the server's standard error.
class Upstream : public std::enable_shared_from_this<Upstream> {
 public:
  // What the servers of all conversations share.
  struct SharedState {
    Loop& loop;
    HttpClient& http_client;
    const Secrets& secrets;
    Logins& logins;
    std::set<Upstream*> all;
    bool closed = false;
  };

  // `on_change` is called when a listing that callers were given becomes stale.
  Upstream(SharedState& shared, ToolServer server, std::function<void()> on_change);
  Upstream(const Upstream&) = delete;
  Upstream& operator=(const Upstream&) = delete;
  ~Upstream();

  const ToolServer& server() const { return server_; }

  enum class Need : uint8_t {
    // A listing waits only briefly, so that one slow server cannot make a client give up on all the
    // others.
    list,
    call,
  };
  struct ServerRequest {
    Need need = Need::list;
    // Needed only for a server that runs in the sandbox.
    std::shared_ptr<SandboxHandle> sandbox;
    std::chrono::milliseconds longest_idle{};
  };
  // Starts the server or refreshes its listing if needed. Does not wait, so that several servers
  // can start in parallel.
  void prepare(const ServerRequest& request);
  Task<Result<std::shared_ptr<const Listing>>> listing(const ServerRequest* request,
                                                       Cancellation* cancellation);
  size_t known_tools() const { return listing_ ? listing_->tools.size() : 0; }

  Task<Result<json::object>> call(const ServerTool* tool, json::value arguments,
                                  Peer::Extras extras, Cancellation* cancellation);
  // Sends any other request. The server must be running, as after listing().
  Task<Result<json::object>> ask(std::string method, json::object params, Peer::Extras extras,
                                 Cancellation* cancellation);
  bool offers(std::string_view feature) const { return peer_ && peer_->offers(feature); }
  // Returns true once after a restart, if the previous instance of the server had received a call.
  bool take_state_loss() { return std::exchange(lost_state_, false); }
  // Masks for the secrets that the server has been given since it started.
  const std::vector<Mask>& masks() const { return masks_; }
  // The channel id of the server's command, if it runs in the sandbox.
  uint32_t channel() const { return channel_; }

  // `cause` is worded to follow "the server".
  void stop(std::string cause);
  // Also tells callers that its listing may have changed.
  void restart(std::string cause);
  void stop_if_idle(Clock::time_point now);
  bool is_running() const { return peer_ && !peer_->ending(); }

 private:
  struct Attempt {
    std::shared_ptr<Promise<Result<>>> done;
    Clock::time_point began;
    bool is_start = false;
  };

  void notice_ending();
  void count_failure(Error cause);
  void begin(const std::shared_ptr<SandboxHandle>& sandbox, std::chrono::milliseconds limit);
  Result<> connect(SandboxHandle* sandbox);
  Result<> make_room_on_host();
  static Task<> carry_out(std::shared_ptr<Upstream> self, Attempt attempt,
                          std::chrono::milliseconds limit);
  Task<Result<>> greet_and_list(bool is_new, std::chrono::milliseconds limit);

  SharedState& shared_;
  ToolServer server_;
  std::function<void()> on_change_;
  std::shared_ptr<Peer> peer_;
  uint32_t channel_ = 0;
  // The variables that a server on the host was started with.
  std::vector<std::string> variables_;
  std::vector<Mask> masks_;
  std::optional<Attempt> attempt_;
  std::shared_ptr<const Listing> listing_;
  bool listing_in_doubt_ = true;
  // The fingerprint of the listing that callers last got; empty if they got an error instead.
  std::optional<std::string> given_out_;
  std::optional<Error> failure_;
  unsigned failures_ = 0;
  Clock::time_point not_before_;
  size_t calls_ = 0;
  bool has_state_ = false;
  bool lost_state_ = false;
  Clock::time_point used_ = Clock::now();
  std::chrono::milliseconds longest_idle_{};
};

}  // namespace carrel::tools
