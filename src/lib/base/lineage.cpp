#include "lib/base/lineage.h"
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>
#include <map>
#include <thread>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel {

namespace {

struct ProcessStat {
  pid_t parent = 0;
  bool is_dead = true;
};

ProcessStat read_process_stat(pid_t process) {
  const std::string text = read_file(concat("/proc/", process, "/stat")).value_or("");
  const auto fields = split(std::string_view(text).substr(text.rfind(')') + 1), ' ');
  if (fields.size() < 2) return {};
  return {static_cast<pid_t>(parse_unsigned(fields[1]).value_or(0)),
          fields[0] == "Z" && list_threads(process).size() <= 1};
}

}  // namespace

std::vector<pid_t> ids_among(const std::vector<std::string>& names) {
  std::vector<pid_t> ids;
  for (const std::string& name : names) {
    if (const auto id = parse_unsigned(name)) ids.push_back(static_cast<pid_t>(*id));
  }
  return ids;
}

std::vector<pid_t> list_processes() { return ids_among(names_in("/proc")); }

std::vector<pid_t> list_threads(pid_t process) {
  return ids_among(names_in(concat("/proc/", process, "/task")));
}

std::vector<pid_t> list_descendants(pid_t ancestor) {
  std::map<pid_t, std::vector<pid_t>> children;
  for (const pid_t process : list_processes())
    children[read_process_stat(process).parent].push_back(process);
  std::vector<pid_t> found = std::exchange(children[ancestor], {});
  for (size_t i = 0; i < found.size(); ++i) {
    const std::vector<pid_t> more = std::exchange(children[found[i]], {});
    found.insert(found.end(), more.begin(), more.end());
  }
  return found;
}

uint64_t status_bytes(std::string_view text, std::string_view key) {
  const size_t found = text.find(concat("\n", key));
  if (found == std::string_view::npos) return 0;
  const std::string_view rest = trim(text.substr(found + 1 + key.size()));
  return parse_unsigned(rest.substr(0, rest.find(' '))).value_or(0) << 10U;
}

uint64_t limit_mark_of(pid_t process) {
  constexpr std::string_view kRow = "Max file locks";
  const std::string table = read_file(concat("/proc/", process, "/limits")).value_or("");
  const size_t row = table.find(kRow);
  if (row == std::string::npos) return 0;
  const std::string_view rest = trim(std::string_view(table).substr(row + kRow.size()));
  const uint64_t limit = parse_unsigned(rest.substr(0, rest.find(' '))).value_or(0);
  return limit / kFirstLimitMark == 1 ? limit : 0;
}

void end_all_workloads() {
  const uint64_t own = limit_mark_of(::getpid());
  const auto deadline = Clock::now() + std::chrono::seconds(10);
  // A process may fork and exit between being listed and being examined, so one round that finds
  // nothing is not enough.
  for (int quiet_rounds = 0; quiet_rounds < 3 && Clock::now() < deadline;) {
    std::vector<pid_t> doomed = list_descendants(::getpid());
    for (const pid_t process : list_processes()) {
      const uint64_t mark = limit_mark_of(process);
      if (mark != 0 && mark != own && !read_process_stat(process).is_dead)
        doomed.push_back(process);
    }
    for (const pid_t process : doomed) ::kill(process, SIGKILL);
    while (::waitpid(-1, nullptr, WNOHANG | __WALL) > 0) {
    }
    quiet_rounds = doomed.empty() ? quiet_rounds + 1 : 0;
    if (!doomed.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace carrel
