#include "lib/async/child.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <csignal>

namespace carrel {

Child::Child(Loop& loop, pid_t pid) : loop_(loop), pid_(pid) {
  if (Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); handle)
    handle_.emplace(loop, std::move(handle));
}

void Child::kill() const {
  if (pid_ != 0) ::kill(pid_, SIGKILL);
}

Task<int> Child::wait() {
  int status = 0;
  while (::waitpid(pid_, &status, WNOHANG) == 0) {
    if (handle_) {
      co_await handle_->readable();
    } else {
      co_await loop_.sleep_until(Clock::now() + std::chrono::milliseconds(10));
    }
  }
  pid_ = 0;
  co_return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace carrel
