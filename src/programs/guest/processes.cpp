#include "programs/guest/processes.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <set>

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/guest/bare.h"

namespace carrel::guest {
namespace {

// If a process's main thread has exited, its namespaces are visible only through its other threads.
Fd open_cgroup_namespace(pid_t process) {
  if (auto found = open_path(concat("/proc/", process, "/ns/cgroup"), O_RDONLY))
    return std::move(*found);
  for (const pid_t thread : list_threads(process)) {
    if (auto found = open_path(concat("/proc/", process, "/task/", thread, "/ns/cgroup"), O_RDONLY))
      return std::move(*found);
  }
  return {};
}

}  // namespace

std::vector<pid_t> list_workloads() {
  if (is_bare()) return list_descendants(guest_pid());
  std::vector<pid_t> processes = list_processes();
  std::erase(processes, 1);
  return processes;
}

bool has_children() {
  siginfo_t ignored{};
  return ::waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

Mark open_mark(pid_t process) {
  if (is_bare()) return {{}, limit_mark_of(process)};
  Mark mark{open_cgroup_namespace(process)};
  mark.id = inode_of(mark.held);
  return mark;
}

uint64_t own_mark() {
  if (is_bare()) return limit_mark_of(::getpid());
  struct stat status{};
  return ::stat("/proc/self/ns/cgroup", &status) == 0 ? status.st_ino : 0;
}

Result<> take_on(const Mark& mark) {
  const rlimit limit{mark.id, mark.id};
  if ((is_bare() ? ::setrlimit(RLIMIT_LOCKS, &limit) : ::setns(mark.held.get(), CLONE_NEWCGROUP)) ==
      0)
    return {};
  return fail_errno("join the caller's command");
}

pid_t clone_marked(int (*run)(void*), void* stack, int flags, void* argument) {
  if (!is_bare()) return ::clone(run, stack, flags | CLONE_NEWCGROUP, argument);
  static uint64_t last_mark = kFirstLimitMark;
  rlimit own{};
  ::getrlimit(RLIMIT_LOCKS, &own);
  // The guest briefly sets the mark on itself, so that the child inherits it and is never unmarked.
  const rlimit marked{++last_mark, own.rlim_max};
  if (::setrlimit(RLIMIT_LOCKS, &marked) != 0) return -1;
  const pid_t pid = ::clone(run, stack, flags, argument);
  const int error = errno;
  ::setrlimit(RLIMIT_LOCKS, &own);
  errno = error;
  return pid;
}

// A bare guest's mark is a soft limit. The hard limit is lowered to match, because some programs
// raise every soft limit as far as they can.
void keep_mark() {
  if (is_bare()) std::ignore = take_on({{}, own_mark()});
}

void send_own_mark(int socket) {
  if (const auto own = open_path("/proc/self/ns/cgroup", O_RDONLY))
    send_with_descriptors(socket, "m", std::array{own->get()});
}

void receive_mark(const Fd& socket, Mark& mark) {
  std::array<char, 1> carrier{};
  std::vector<Fd> sent;
  if (!socket || receive_with_descriptors(socket.get(), carrier, sent) != 1 || sent.empty()) return;
  mark.id = inode_of(sent[0]);
  mark.held = std::move(sent[0]);
}

std::vector<pid_t> kill_command(pid_t command) {
  const Mark mark = open_mark(command);

  // Killing the process group is atomic, so no fork can escape it. The search afterwards finds the
  // processes that left the group.
  ::kill(-command, SIGKILL);
  ::kill(command, SIGKILL);
  return kill_descendants(command, mark);
}

std::vector<pid_t> processes_with(const Mark& mark) {
  std::vector<pid_t> found = mark.id != 0 ? list_workloads() : std::vector<pid_t>();
  std::erase_if(found, [&](pid_t each) { return open_mark(each).id != mark.id; });
  return found;
}

std::vector<pid_t> kill_descendants(pid_t command, const Mark& mark) {
  std::set<pid_t> killed{command};
  // A process may fork and exit between being listed and being checked, so one round that finds
  // nothing proves little.
  for (int quiet_rounds = 0; quiet_rounds < 3;) {
    ++quiet_rounds;
    for (const pid_t process : list_workloads()) {
      if (killed.contains(process)) continue;
      // The pidfd is opened before the check, because the pid could be reused by the time of the
      // signal.
      const Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, process, 0)));
      const bool marked = mark.id != 0 && open_mark(process).id == mark.id;
      if (!handle || (!marked && ::getsid(process) != command)) continue;
      if (const pid_t group = ::getpgid(process); group > 1 && group != ::getpgrp())
        ::kill(-group, SIGKILL);
      ::syscall(SYS_pidfd_send_signal, handle.get(), SIGKILL, nullptr, 0);
      killed.insert(process);
      quiet_rounds = 0;
    }
  }
  return {killed.begin(), killed.end()};
}

void release_tracee(pid_t pid, int stop_signal) {
  ::ptrace(PTRACE_DETACH, pid, nullptr,
           static_cast<long>(stop_signal == SIGTRAP ? 0 : stop_signal));
}

std::optional<uint64_t> file_system_uid(pid_t thread) {
  const std::string status = read_file(concat("/proc/", thread, "/status")).value_or("");
  for (const std::string_view line : split(status, '\n')) {
    // The line gives the real, effective, saved and file system ids.
    if (line.starts_with("Uid:")) return parse_unsigned(line.substr(line.rfind('\t') + 1));
  }
  return std::nullopt;
}

}  // namespace carrel::guest
