#include "lib/async/child.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <csignal>

namespace carrel {

Child::Child(Loop& loop, pid_t pid)
    : pid_(pid), handle_(loop, Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)))) {}

void Child::kill() const { ::syscall(SYS_pidfd_send_signal, handle_.get(), SIGKILL, nullptr, 0); }

Task<int> Child::wait() {
  int status = 0;
  while (::waitpid(pid_, &status, WNOHANG) == 0) co_await handle_.readable();
  co_return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace carrel
