#include "backends/namespaces/systemd_scope.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <thread>

#include "backends/namespaces/resource_meters.h"
#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel::local {
namespace {

using namespace std::chrono_literals;

// On a slow machine systemd takes seconds, and the daemon keeps the outcome for its whole life.
constexpr auto kPatienceWithSystemd = 10s;

Result<> start_scope(const std::string& name) {
  std::vector<std::string> argv{"/usr/bin/busctl", ::geteuid() == 0 ? "--system" : "--user",
                                concat("--timeout=", kPatienceWithSystemd.count())};
  const std::string call = concat(
      "call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager "
      "StartTransientUnit ssa(sv)a(sa(sv)) ",
      name, " fail 4 PIDs au 1 ", ::getpid(), " Delegate b true TasksMax t ", UINT64_MAX,
      " CollectMode s inactive-or-failed 0");
  for (const std::string_view word : split(call, ' ')) argv.emplace_back(word);
  // MCP clients start their servers without this variable.
  const std::string runtime =
      environment_variable("XDG_RUNTIME_DIR").value_or(concat("/run/user/", ::geteuid()));
  CARREL_TRY(const Fd nothing, open_path("/dev/null", O_RDWR));
  CARREL_TRY(Pipe errors, make_pipe());
  CARREL_TRY(const pid_t pid,
             spawn_program(argv, {"XDG_RUNTIME_DIR=" + runtime},
                           std::array{nothing.get(), nothing.get(), errors.write.get()}));
  errors.write.reset();
  const std::string said = read_to_end(errors.read.get(), 4096).value_or("");
  int status = 0;
  ::waitpid(pid, &status, 0);
  if (status != 0) return fail(Code::unenforceable, printable(trim(said)));
  // The reply means only that the job is queued.
  const auto deadline = Clock::now() + kPatienceWithSystemd;
  while (!read_file("/proc/self/cgroup").value_or("").contains(name)) {
    if (Clock::now() > deadline) return fail(Code::unenforceable, "it did not move the daemon");
    std::this_thread::sleep_for(1ms);
  }
  return {};
}

}  // namespace

void enter_delegated_scope(bool may_leave_service) {
  const std::vector<std::string> groups = groups_above_daemon(Controller::memory);
  if (groups.empty() || !exists("/run/systemd/system") || !exists(groups[0] + "/cgroup.type"))
    return;
  const std::string& own = groups[0];
  const bool has_own = ::access(own.c_str(), W_OK) == 0 &&
                       trim(read_file(own + "/cgroup.procs").value_or("")) == concat(::getpid());
  if (has_own || (!may_leave_service && !own.ends_with(".scope"))) return;
  const Result<> started = start_scope(concat("carrel-", random_id(), ".scope"));
  if (!started) log_info("systemd gave no cgroup: " + started.error().message);
}

}  // namespace carrel::local
