#include "programs/guest/freezer.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <csignal>
#include <map>
#include <set>
#include <thread>

#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/guest/processes.h"

// Threads are stopped with ptrace, which needs no cgroup and, unlike SIGSTOP, is invisible to
// shells. The freezer never waits for its tracees, so a signal that a thread was about to get is
// still delivered, and all threads resume when the freezer exits, however it exits.
namespace carrel::guest {
namespace {

using namespace std::chrono_literals;

// The parent of a vfork sleeps in the kernel until its child execs or exits, and that child may be
// frozen.
bool waits_for_vfork(pid_t thread) {
  const std::string text = read_file(concat("/proc/", thread, "/syscall")).value_or("");
  const auto number = parse_unsigned(text.substr(0, text.find(' ')));
#ifdef SYS_vfork
  if (number == uint64_t{SYS_vfork}) return true;
#endif
  return number == uint64_t{SYS_clone} || number == uint64_t{SYS_clone3};
}

bool stands_still(pid_t thread) {
  const auto status = read_file(concat("/proc/", thread, "/stat"));
  if (!status) return true;
  const size_t name_end = status->rfind(") ");
  if (name_end == std::string::npos) return true;
  const char state = (*status)[name_end + 2];
  return std::string_view("tTZX").contains(state) || (state == 'D' && waits_for_vfork(thread));
}

class Freezer {
 public:
  // Stops every workload thread. Returns true if all were stopped already.
  bool sweep() {
    bool settled = true;
    for (const pid_t process : list_workloads()) {
      if (process == ::getpid()) continue;
      for (const pid_t thread : list_threads(process)) settled = hold(process, thread) && settled;
    }
    return settled;
  }

  void release() const {
    for (const pid_t process : signalled_) ::kill(process, SIGCONT);
  }

 private:
  bool hold(pid_t process, pid_t thread) {
    const auto [entry, is_new] = traced_.try_emplace(thread);
    if (is_new) {
      entry->second = ::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) == 0 &&
                      ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) == 0;
      return false;
    }
    if (stands_still(thread)) return true;
    // ptrace failed, because the thread has a debugger or the host forbids tracing.
    if (!entry->second && signalled_.insert(process).second) ::kill(process, SIGSTOP);
    return false;
  }

  std::map<pid_t, bool> traced_;
  std::set<pid_t> signalled_;
};

}  // namespace

Result<> hold_still() {
  Freezer freezer;
  const AtExit release([&] { freezer.release(); });
  const auto deadline = Clock::now() + 30s;
  // Two sweeps in a row must find everything stopped, because a thread can fork between being
  // listed and being stopped.
  for (int settled = 0; settled < 2;) {
    settled = freezer.sweep() ? settled + 1 : 0;
    if (settled > 0) continue;
    if (Clock::now() > deadline) {
      return fail(Code::io_error, "the sandbox's processes would not stand still",
                  "nothing has changed; try again, or put the conversation to sleep first");
    }
    std::this_thread::sleep_for(200us);
  }
  if (const int error = write_fully(STDOUT_FILENO, "f")) return fail_errno("send", {}, error);
  char release_now = 0;
  CARREL_CHECK(read_some(STDIN_FILENO, &release_now, 1));
  return {};
}

}  // namespace carrel::guest
