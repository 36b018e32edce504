#include "guest/processes.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <csignal>
#include <set>

#include "base/files.h"
#include "base/text.h"

namespace carrel::guest {
namespace {

std::vector<pid_t> numbered_entries(const std::string& directory) {
  std::vector<pid_t> numbers;
  for (const std::string& name : list_directory(directory).value_or(std::vector<std::string>{})) {
    if (const auto number = parse_unsigned(name)) numbers.push_back(static_cast<pid_t>(*number));
  }
  return numbers;
}

// A process whose first thread has ended shows its namespaces only through the others.
}  // namespace

std::vector<pid_t> list_workloads() {
  std::vector<pid_t> processes = numbered_entries("/proc");
  std::erase(processes, 1);
  return processes;
}

std::vector<pid_t> list_threads(pid_t process) {
  return numbered_entries(concat("/proc/", process, "/task"));
}

Fd open_mark(pid_t process) {
  if (auto mark = open_path(concat("/proc/", process, "/ns/cgroup"), O_RDONLY)) {
    return std::move(*mark);
  }
  for (const pid_t thread : list_threads(process)) {
    if (auto mark =
            open_path(concat("/proc/", process, "/task/", thread, "/ns/cgroup"), O_RDONLY)) {
      return std::move(*mark);
    }
  }
  return {};
}

std::vector<pid_t> kill_command(pid_t command) {
  // Held open so that its number cannot pass to another namespace while we look.
  const Fd mark = open_mark(command);

  // The whole group at once, which no fork can outrun; the search is for those that left it.
  ::kill(-command, SIGKILL);
  ::kill(command, SIGKILL);
  return kill_descendants(command, mark);
}

std::vector<pid_t> kill_descendants(pid_t command, const Fd& mark) {
  const ino_t wanted = inode_of(mark);
  std::set<pid_t> killed{command};
  // A process may fork and exit between a listing and its turn, so one quiet round proves little.
  for (int quiet_rounds = 0; quiet_rounds < 3;) {
    ++quiet_rounds;
    for (const pid_t process : list_workloads()) {
      if (killed.contains(process)) continue;
      // Taken before the check: by the time of the signal, the number could be another process's.
      const Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, process, 0)));
      const bool marked = wanted != 0 && inode_of(open_mark(process)) == wanted;
      if (!handle || (!marked && ::getsid(process) != command)) continue;
      if (const pid_t group = ::getpgid(process); group > 1) ::kill(-group, SIGKILL);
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

}  // namespace carrel::guest
