#pragma once

#include "sandbox/sandbox_handle.h"
#include "services/turns/gate.h"
#include "services/turns/harness/acp_link.h"

namespace carrel::turns {

// One process of a harness, with its ACP session. The process lasts across turns while its sandbox
// runs, and does not keep the sandbox awake.
class Agent {
 public:
  // `setup` is a hash of the settings that are fixed when the process starts.
  Agent(std::string setup, Principal principal, const Plan& plan);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent() { end("is no longer needed"); }

  struct Start {
    // A handle only for the agent's housekeeping.
    std::shared_ptr<SandboxHandle> sandbox;
    const Plan& plan;
    std::shared_ptr<const Bundle> files;
    bool forgets = false;
  };
  // Starts the process. Returns the id of the last turn that its session remembers; empty for none.
  Task<Result<std::string>> start(const Start* start, Cancellation* cancellation);
  // Writes the session's id and `turn` to a file in the sandbox, for a later process to resume.
  // With an empty `turn`, the later process starts a new session.
  Task<Result<>> leave_bookmark(std::shared_ptr<SandboxHandle> sandbox, std::string turn);

  AcpLink::Answer prompt(const std::vector<std::string>& texts);
  void ask_to_cancel();
  // Call this at a steady interval while a prompt is unanswered.
  void check_heartbeat();
  // `cause` is worded to follow "the harness".
  void end(std::string cause);
  // An error for `cause` that includes the tail of the harness's standard error.
  Error failure(const std::string& cause, Code code = Code::harness_failed) const;

  bool is_alive() const { return link_ && !link_->ending(); }
  bool can_serve(const std::string& setup, const Principal& principal,
                 const LiveSandbox& guest) const;
  // Makes the harness act for this caller from now on.
  void reassign(Principal principal);
  // Returns, once, how the process ended, if it had been prompted and so may have started other
  // processes.
  std::optional<std::string> take_untold_ending();
  bool is_in(const LiveSandbox& guest) const { return guest_.lock().get() == &guest; }
  std::shared_ptr<LiveSandbox> guest() const { return guest_.lock(); }
  AcpLink& link() const { return *link_; }
  // The token that the harness sends to the model gateway in place of a key.
  const std::string& placeholder() const { return placeholder_; }

  // Call this for each connection of the harness to the shim, and call the result when the tools
  // are listed. The connection then counts as open until the result is destroyed.
  std::function<void()> watch_shim();
  bool has_fetched_tools() const { return shims_->have_listed; }

 private:
  struct Shims {
    bool have_listed = false;
    size_t open = 0;
  };

  Task<Result<json::object>> ask(std::string method, json::object params,
                                 Cancellation* cancellation);
  Task<Result<std::string>> open_session(const Start* start, const Launch* launch,
                                         Cancellation* cancellation);

  std::string setup_;
  Principal principal_;
  std::string title_;
  std::string state_;
  bool has_profile_;
  std::string placeholder_;
  std::weak_ptr<LiveSandbox> guest_;
  std::shared_ptr<AcpLink> link_;
  std::string session_;
  std::string directory_;
  bool owes_ending_ = false;

  int unanswered_heartbeats_ = 0;
  std::shared_ptr<Shims> shims_ = std::make_shared<Shims>();
};

}  // namespace carrel::turns
