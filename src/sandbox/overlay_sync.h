#pragma once

#include "backends/interface/runtime.h"
#include "ipc/link.h"

namespace carrel {

// Keeps one sandbox's overlays and the host in step. The sandbox is shown the host's edits, the
// host's version of each changed file is recorded, and what git wrote in an rw mount is carried
// over. That happens before and after each call, and every two seconds during one.
class OverlaySync : public std::enable_shared_from_this<OverlaySync> {
 public:
  OverlaySync(Loop& loop, std::shared_ptr<Machine> machine, std::shared_ptr<Link> link)
      : loop_(loop), machine_(std::move(machine)), link_(std::move(link)), syncing_(loop) {}

  void follow(std::span<const HostMount> mounts);
  // Runs when a refresh fails during a call, as it does if the host has replaced a source.
  std::function<void()> on_failure;
  // Runs before each refresh during a call, if there is a project. The refresh would otherwise show
  // the secret files that the host has made since the call began.
  std::function<Task<>()> find_new_secrets;

  Task<Result<>> before_call();
  // What happens every two seconds during a call.
  Task<> refresh();
  // Returns what the user should know of the writes to git, each once.
  Task<std::vector<std::string>> after_call();
  // Waits for the machine to end, and carries over what is left.
  Task<> finish();
  // Performs the call while the sandbox's processes stand still.
  Task<Result<wire::ChangeReport>> while_frozen(wire::ChangesCall call);

  Task<bool> has_writes() { return machine_->has_written_to(overlays_); }
  // False if the first call needs before_call() too, to renew copies of the host's files.
  Task<bool> is_current_when_attached();
  void note_use() { is_settled_ = false; }
  void open_handle();
  void close_handle();

  static Task<> finish_alone(std::shared_ptr<OverlaySync> self) { co_await self->finish(); }

 private:
  // The caller must hold `syncing_`. With `is_patient`, writes are carried over only once they have
  // stayed the same between two refreshes, so that git is unlikely to be half way through.
  Task<Result<>> sync(bool is_patient, bool with_toolchains = false);
  Task<> settle();
  void take(const Result<wire::ChangeReport>& report);
  void set_timer();
  static Task<> tick(std::shared_ptr<OverlaySync> self);
  static Task<> settle_alone(std::shared_ptr<OverlaySync> self) { co_await self->settle(); }

  Loop& loop_;
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Link> link_;
  Mutex syncing_;
  std::vector<OverlayMount> overlays_;
  // These are refreshed only before a call, since a refresh makes their next readers slower.
  std::vector<OverlayMount> toolchains_;
  std::optional<Timer> timer_;
  size_t open_handles_ = 0;
  std::string last_writes_;
  std::vector<std::string> remarks_;
  bool is_settled_ = true;
  bool is_finished_ = false;
  // The last carry was deferred, so the timer runs even between calls.
  bool is_behind_ = false;
};

}  // namespace carrel
