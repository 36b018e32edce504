#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstring>

#include <fcntl.h>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "model/config/daemon_settings.h"
#include "programs/carreld/daemon.h"
#include "protocol/codec.h"
#include "protocol/daemon_calls.h"

namespace carrel {
namespace {

// Each sandbox and each caller takes a descriptor.
void raise_open_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// Nobody waits for a daemon that was started on demand, so only its log can show that it crashed.
void log_crashes() {
  // The handler needs its own stack, because the crash may be a stack overflow.
  static std::array<char, size_t{64} << 10U> room;
  const stack_t stack{.ss_sp = room.data(), .ss_flags = 0, .ss_size = room.size()};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_flags = static_cast<int>(SA_ONSTACK | SA_RESETHAND);
  action.sa_handler = [](int signal) {
    for (const std::string_view part : {"carreld crashed: SIG", ::sigabbrev_np(signal), "\n"})
      std::ignore = ::write(STDERR_FILENO, part.data(), part.size());
    ::raise(signal);
  };
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT})
    ::sigaction(signal, &action, nullptr);
}

// Restarts the daemon with execv, as the same process and on the same port, so that no supervisor
// is needed.
Error start_afresh(const Ending& ending) {
  if (!ending.address.empty()) ::setenv(kListenVariable, ending.address.c_str(), 1);
  const Result<std::string> program = sibling_program("carreld");
  const Result<Fd> nothing = open_path("/dev/null", O_WRONLY);
  if (!program || !nothing) return program ? nothing.error() : program.error();
  const Result<> arranged =
      arrange_descriptors(std::array{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, nothing->get()});
  const std::vector<std::string> argv{*program, std::string(wire::kDaemonInFront)};
  if (arranged) ::execv(program->c_str(), c_strings(argv).data());
  return fail_errno("start", *program).error();
}

int run(bool on_demand) {
  // A second fork, so that a client which kills its server's process tree does not reach us.
  if (on_demand && ::fork() > 0) ::_exit(0);
  reset_signals();
  std::signal(SIGPIPE, SIG_IGN);
  log_crashes();
  ::umask(077);
  raise_open_file_limit();
  // glibc would raise these as large messages are freed, and then keep their memory.
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20U);
  ::mallopt(M_TRIM_THRESHOLD, 8 << 20U);
  // malloc_trim() gives back the top of the first arena only, so each other one would keep
  // megabytes.
  ::mallopt(M_ARENA_MAX, 1);

  Fd starter(wire::kDaemonStarter);
  Result<Ending> outcome = run_daemon(on_demand, [&](const std::string& address) {
    starter.reset();
    if (!on_demand) write_fully(STDOUT_FILENO, concat("listening on ", address, "\n"));
  });
  if (outcome && outcome->is_deposed) outcome = std::unexpected(start_afresh(*outcome));
  if (outcome) return 0;
  if (on_demand && starter) write_fully(starter.get(), wire::encode(outcome.error()));
  write_fully(STDERR_FILENO, error_lines(outcome.error()));
  return 1;
}

}  // namespace
}  // namespace carrel

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
int main(int argc, char** argv) {
  using namespace carrel;
  const std::string_view mode = argc == 2 ? argv[1] : "";
  if (mode == wire::kDaemonOnDemand || mode == wire::kDaemonInFront)
    return run(mode == wire::kDaemonOnDemand);
  if (mode == wire::kDaemonRehearsal || mode == wire::kDaemonMove) {
    ::umask(077);
    const Result<> outcome = mode == wire::kDaemonMove ? move_database() : check_daemon_can_start();
    if (!outcome) write_fully(wire::kDaemonStarter, wire::encode(outcome.error()));
    return 0;
  }
  const bool asked = mode == "--version";
  write_fully(
      asked ? STDOUT_FILENO : STDERR_FILENO,
      concat("carreld ", kVersion, asked ? "\n" : " is started by carrel. Use `carrel serve`.\n"));
  return asked ? 0 : 2;
}
