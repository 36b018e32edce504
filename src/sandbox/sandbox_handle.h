#pragma once

#include <memory>

#include "events/event_log.h"
#include "lib/async/shared_quota.h"
#include "model/text/stderr_tail.h"
#include "sandbox/live_sandbox.h"

namespace carrel {

// One caller's handle on a LiveSandbox. Everything done through the handle goes into the audit
// trail under that caller's name. Only Conversations creates handles.
class SandboxHandle {
 public:
  SandboxHandle(std::shared_ptr<LiveSandbox> guest, EventLog& event_log, ConversationKey key,
                Principal principal, Action on_release);
  SandboxHandle(const SandboxHandle&) = delete;
  SandboxHandle& operator=(const SandboxHandle&) = delete;
  ~SandboxHandle();

  // `allow_handoff` says that the caller can take over a pipe.
  std::shared_ptr<Channel> execute(Command command, bool allow_handoff);
  // Adds nothing to the command, not even a variable, and lends it no caller's authority.
  std::shared_ptr<Channel> execute_as_given(Command command);
  // Starts a command that the caller finds again by its process id, which arrives in a `started`
  // frame.
  std::shared_ptr<Channel> start_detached(Command command);
  // Records one file of a wire::WriteFiles call, whose paths arrive only with its input.
  void record_written(const std::string& path);
  // Starts a program that outlives this handle and also serves later callers. It therefore has no
  // caller's authority, and gets only the denials of its own processes.
  std::shared_ptr<Channel> start_server(Command command);
  // The same, for one that LiveSandbox::stop_services() gives time to end.
  std::shared_ptr<Channel> start_service(Command command);
  // The command with the sandbox's own directory and variables.
  wire::Execute execution_of(Command command) const;
  // Keeps this handle's later calls out of the audit trail. For Carrel's own housekeeping.
  void go_unrecorded() { is_recorded_ = false; }
  std::shared_ptr<Channel> call(const wire::GuestCall& request, Fd socket = {});
  // A call whose bytes travel through `socket`: straight from the guest where the provider passes
  // descriptors, and otherwise by way of the daemon.
  Task<Result<>> call_through(wire::GuestCall request, Fd socket, Cancellation* cancellation);

  // Waits until the host has what the finished calls committed in rw mounts, and returns any
  // remarks on that. Dropping the handle does the same, without the wait.
  Task<std::vector<std::string>> settle() const { return enforcer().overlay_sync().after_call(); }

  // Keeps the lease for as long as the handle lasts.
  void hold(SharedQuota::Lease lease) { lease_ = std::move(lease); }

  const ConversationKey& key() const { return key_; }
  const Principal& principal() const { return principal_; }
  const std::shared_ptr<LiveSandbox>& guest() const { return guest_; }
  BoundaryEnforcer& enforcer() const { return guest_->enforcer(); }
  bool alive() const { return guest_->alive(); }
  int64_t generation() const { return guest_->origin().generation; }
  std::string disk() const { return guest_->machine().disk(); }
  const Environment& environment() const { return guest_->environment(); }
  Limits limits() const { return guest_->limits(); }
  const LiveSandbox::Origin& origin() const { return guest_->origin(); }
  Loop& loop() const { return guest_->loop(); }
  // Held from reading a file to writing it, so that concurrent edits all take effect.
  Mutex& edits() { return guest_->edits(); }

 private:
  std::shared_ptr<Channel> open(const wire::GuestCall& request, Fd socket, bool shares_denials);

  std::shared_ptr<LiveSandbox> guest_;
  EventLog& event_log_;
  ConversationKey key_;
  Principal principal_;
  bool is_recorded_ = true;
  Action on_release_;
  SharedQuota::Lease lease_;
};

// Reads a call's frames to the end, passing output to `on_output`, which may make the call wait.
using OutputHandler = std::function<Task<>(wire::Frame& frame)>;
Task<Result<Exit>> follow(std::shared_ptr<Channel> call, OutputHandler on_output);
// A handler that keeps the end of the output in `last`.
OutputHandler keep_in(StderrTail* last);

// The command as the audit trail has it: masked and cut short.
std::string command_line(const Command& command);

// A file call that reports no error has still failed if its process was killed.
Result<> check_file_call(const Result<Exit>& exit);

}  // namespace carrel
