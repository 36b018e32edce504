#include "programs/guest/lease_watchdog.h"

#include <unistd.h>
#include <csignal>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "programs/guest/freezer.h"

namespace carrel::guest {

void LeaseWatchdog::renew(const wire::Lease& lease) {
  until_ = Clock::time_point(std::chrono::milliseconds(lease.until_ms));
  if (has_lapsed() || !release_) return;
  write_fully(release_.get(), "r");
  release_.reset();
  ::kill(-1, SIGCONT);
}

void LeaseWatchdog::watch(Watches& watches) const {
  if (until_ && !release_) watches.wake_by(*until_);
}

void LeaseWatchdog::advance() {
  if (!has_lapsed() || release_) return;
  // SIGSTOP stops all processes at once. A SIGCONT from a timer could undo that, so the ptrace
  // freezer is started as well.
  ::kill(-1, SIGSTOP);
  Result<Pipe> pipe = make_pipe();
  const Result<Pipe> unread = make_pipe();
  const pid_t pid = pipe && unread ? fork_with(0) : -1;
  // A sandbox that cannot be frozen must end.
  if (pid < 0) ::_exit(1);
  if (pid > 0) return void(release_ = std::move(pipe->write));
  if (!arrange_descriptors(std::array{pipe->read.get(), unread->write.get(), unread->read.get()}) ||
      !hold_still())
    ::kill(-1, SIGKILL);
  ::_exit(0);
}

}  // namespace carrel::guest
