#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "base/files.h"
#include "base/system.h"
#include "base/text.h"
#include "base/version.h"
#include "daemon/daemon.h"
#include "wire/codec.h"
#include "wire/daemon_calls.h"

namespace carrel {
namespace {

// Each sandbox and each caller takes a descriptor.
void raise_open_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

int run(bool on_demand) {
  // A second fork, so that a client which kills its server's process tree does not reach us.
  if (on_demand && ::fork() > 0) ::_exit(0);
  reset_signals();
  std::signal(SIGPIPE, SIG_IGN);
  ::umask(077);
  raise_open_file_limit();

  Fd starter(wire::kDaemonStarter);
  const Result<> outcome = run_daemon(on_demand, [&](const std::string& address) {
    starter.reset();
    if (!on_demand) write_fully(STDOUT_FILENO, concat("listening on ", address, "\n"));
  });
  if (outcome) return 0;
  if (on_demand && starter) write_fully(starter.get(), wire::encode(outcome.error()));
  write_fully(STDERR_FILENO, error_lines(outcome.error()));
  return 1;
}

}  // namespace
}  // namespace carrel

int main(int argc, char** argv) {
  using namespace carrel;
  const std::string_view mode = argc == 2 ? argv[1] : "";
  if (mode == wire::kDaemonOnDemand || mode == wire::kDaemonInFront)
    return run(mode == wire::kDaemonOnDemand);
  if (mode == wire::kDaemonRehearsal) {
    const Result<> outcome = rehearse_daemon();
    if (!outcome) write_fully(wire::kDaemonStarter, wire::encode(outcome.error()));
    return 0;
  }
  const bool asked = mode == "--version";
  write_fully(
      asked ? STDOUT_FILENO : STDERR_FILENO,
      concat("carreld ", kVersion, asked ? "\n" : " is started by carrel. Use `carrel serve`.\n"));
  return asked ? 0 : 2;
}
