#pragma once

#include "sandbox/sandbox_handle.h"
#include "services/turns/gate.h"
#include "services/turns/harness/acp_link.h"

namespace carrel::turns {

// One process of a harness, with its session. It lasts from turn to turn while its sandbox does,
// and does not keep that awake.
class Agent {
 public:
  // `setup` stands for all that the process was started with, and cannot be given anew.
  Agent(std::string setup, Principal principal, const Plan& plan);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent() { end("is no longer needed"); }

  struct Start {
    // Its own, for housekeeping.
    std::shared_ptr<SandboxHandle> sandbox;
    const Plan& plan;
    std::shared_ptr<const Bundle> files;
    bool forgets = false;
  };
  // Returns the last turn that its session remembers; empty for none.
  Task<Result<std::string>> start(const Start* start, Cancellation* cancellation);
  // Leaves word in the sandbox, for a later process. With no turn, that one starts a new session.
  Task<Result<>> leave_bookmark(std::shared_ptr<SandboxHandle> sandbox, std::string turn);

  AcpLink::Answer prompt(const std::vector<std::string>& texts);
  void ask_to_cancel();
  // Call this at a steady interval while it has a prompt.
  void check_pulse();
  // `cause` completes "the harness".
  void end(std::string cause);
  // With the end of its standard error.
  Error failure(const std::string& cause, Code code = Code::harness_failed) const;

  bool is_alive() const { return link_ && !link_->ending(); }
  bool can_serve(const std::string& setup, const Principal& principal,
                 const LiveSandbox& guest) const;
  // From now on it acts for this caller.
  void reassign(Principal principal);
  // How it ended, once, if it had been given work and so may have started other processes.
  std::optional<std::string> take_untold_ending();
  bool is_in(const LiveSandbox& guest) const { return guest_.lock().get() == &guest; }
  std::shared_ptr<LiveSandbox> guest() const { return guest_.lock(); }
  AcpLink& link() const { return *link_; }
  // What it shows the model gateway in place of a key.
  const std::string& placeholder() const { return placeholder_; }

  // For each of its connections to the shim. That counts as open until the function is destroyed.
  std::function<void()> watch_shim();
  bool has_fetched_tools() const { return shims_->have_listed; }

 private:
  struct Shims {
    bool have_listed = false;
    size_t open = 0;
  };

  Task<Result<Launch>> furnish(const Start* start, Cancellation* cancellation);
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

  int unanswered_pulses_ = 0;
  std::shared_ptr<Shims> shims_ = std::make_shared<Shims>();
};

}  // namespace carrel::turns
