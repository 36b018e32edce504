#include "programs/launcher/keeper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <csignal>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "protocol/launcher_calls.h"

namespace carrel::launcher {

namespace {

constexpr int kMillisecondsToEnd = 1000;

[[noreturn]] void become_server(const std::string& directory,
                                const std::vector<std::string>& argv) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::close(wire::kKeeperLifeline);
  reset_signals();
  const bool entered = ::chdir(directory.c_str()) == 0;
  if (entered) ::execvp(argv.front().c_str(), c_strings(argv).data());
  const Error error =
      (entered ? fail_errno("run", argv.front()) : fail_errno("enter", directory)).error();
  const bool was_searched = entered && !argv.front().contains('/');
  write_fully(STDERR_FILENO,
              concat(error.message,
                     was_searched ? "; the daemon's PATH is " +
                                        environment_variable("PATH").value_or("unset")
                                  : "",
                     "\n"));
  ::_exit(kStatusNotFound);
}

// Does not reap the server, so that its pid cannot be reused before it is signalled.
bool has_ended(pid_t server) {
  siginfo_t ending{};
  return ::waitid(P_PID, server, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid != 0;
}

}  // namespace

int keep_server(const std::string& directory, const std::vector<std::string>& argv) {
  const Result<Fd> children = watch_children();
  const pid_t server = children ? ::fork() : -1;
  if (server < 0) return kStatusRefused;
  if (server == 0) become_server(directory, argv);
  ::setpgid(server, server);
  ::close_range(STDIN_FILENO, STDERR_FILENO, 0);
  std::array<pollfd, 2> watched{{{children->get(), POLLIN, 0}, {wire::kKeeperLifeline, 0, 0}}};
  while (!has_ended(server) && watched[1].revents == 0) {
    ::poll(watched.data(), watched.size(), -1);
    drain(children->get());
  }
  ::kill(-server, SIGTERM);
  if (!has_ended(server)) ::poll(watched.data(), 1, kMillisecondsToEnd);
  ::kill(-server, SIGKILL);
  ::kill(server, SIGKILL);
  int status = 0;
  ::waitpid(server, &status, 0);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace carrel::launcher
