#include "programs/carrel/daemon_control.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "model/config/own_user_settings.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/relay.h"
#include "programs/carrel/terminal.h"
#include "protocol/codec.h"
#include "protocol/daemon_calls.h"
#include "protocol/frame.h"

namespace carrel::cli {
namespace {

constexpr int kPatienceSeconds = 120;
constexpr off_t kLargestLog = 8 << 20U;

// Only listed variables are passed on: the daemon outlives the command that starts it, and must not
// keep that command's secrets.
std::vector<std::string> daemon_variables(const Home& home) {
  std::vector<std::string> variables = environment_variables(kDaemonVariables);
  for (std::string& each : provider_variables()) variables.push_back(std::move(each));
  for (std::string& each : preset_variables()) variables.push_back(std::move(each));
  variables.push_back("CARREL_HOME=" + home.path());
  return variables;
}

Result<Fd> open_log(const Home& home) {
  struct stat status{};
  if (::stat(home.log().c_str(), &status) == 0 && status.st_size > kLargestLog) {
    ::rename(home.log().c_str(), (home.log() + ".old").c_str());
  }
  return open_path(home.log(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, 0600);
}

Result<> start_carreld(std::string_view mode, const std::vector<std::string>& variables,
                       int output) {
  CARREL_TRY(const Fd nothing, open_path("/dev/null", O_RDONLY));
  CARREL_TRY(const pid_t pid,
             start_and_await_report("carreld", mode, variables, nothing.get(), output));
  ::waitpid(pid, nullptr, 0);
  return {};
}

Result<> start_daemon(const Home& home) {
  CARREL_TRY(const Fd log, open_log(home));
  return start_carreld(wire::kDaemonOnDemand, daemon_variables(home), log.get());
}

Result<pid_t> daemon_pid(const Fd& connection) {
  CARREL_TRY(const Peer peer, peer_of(connection));
  if (peer.pid == 0) {
    return fail(Code::forbidden, "the daemon runs in another PID namespace", "stop it from there");
  }
  return peer.pid;
}

// Fails if a stop would end somebody's work. Without a `socket`, it asks the server at CARREL_URL.
Result<> check_idle(Fd socket) {
  const wire::DaemonRequest request{wire::StopCall{true}};
  Result<Call> call = socket ? Call::open(std::move(socket), request) : Call::open(request);
  const Result<int> status = call ? relay(*call, {}) : std::unexpected(call.error());
  // After any other error the stop must still be tried, since it is the remedy for most of them.
  if (status || status.error().code != Code::conflict) return {};
  return std::unexpected(status.error());
}

Result<> take_over_and_exec(const Home& home, std::vector<std::string> variables) {
  CARREL_TRY(const std::string program, sibling_program("carreld"));
  CARREL_CHECK(home.prepare());
  // The lock is held until the new daemon listens, so that no command starts another in between.
  CARREL_TRY(Fd lock, lock_file(home.start_lock(), kPatienceSeconds));
  CARREL_TRY(Fd running, home.connect());
  if (running && read_file(home.daemon_lock()) != kStartedOnDemand) {
    return fail(Code::invalid_request,
                concat("`carrel serve` is running already for ", quote(home.path())),
                "end it with `carrel stop`, or use another CARREL_HOME");
  }
  if (running) CARREL_CHECK(check_idle(std::move(running)));
  for (std::string& each : daemon_variables(home)) variables.push_back(std::move(each));
  // Rehearse first, so that the running daemon is not stopped for one that cannot start, as when
  // the port is taken.
  CARREL_CHECK(start_carreld(wire::kDaemonRehearsal, variables, STDERR_FILENO));
  CARREL_CHECK(stop_daemon(home));
  const std::vector<std::string> argv{program, std::string(wire::kDaemonInFront)};

  CARREL_CHECK(
      arrange_descriptors(std::array{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, lock.release()}));
  ::execve(program.c_str(), c_strings(argv).data(), c_strings(variables).data());
  return fail_errno("start", program);
}

}  // namespace

Result<pid_t> start_and_await_report(std::string_view program, std::string_view argument,
                                     const std::vector<std::string>& variables, int input,
                                     int output) {
  CARREL_TRY(const std::string path, sibling_program(program));
  CARREL_TRY(Pipe report, make_pipe());
  static_assert(wire::kDaemonStarter == 3);
  CARREL_TRY(const pid_t pid, spawn_program({path, std::string(argument)}, variables,
                                            std::array{input, output, output, report.write.get()}));
  report.write.reset();
  CARREL_TRY(const std::string said, read_to_end(report.read.get(), 2 * wire::kLargestData));
  if (said.empty()) return pid;
  CARREL_TRY(Error error, wire::decode<Error>(said));
  return std::unexpected(std::move(error));
}

Result<Fd> connect_or_start(const Home& home) {
  CARREL_TRY(Fd socket, home.connect());
  if (socket) return socket;
  CARREL_CHECK(home.prepare());
  CARREL_TRY(const Fd lock, lock_file(home.start_lock(), kPatienceSeconds));
  CARREL_TRY(socket, home.connect());
  if (socket) return socket;
  CARREL_CHECK(start_daemon(home));
  CARREL_TRY(socket, home.connect());
  if (socket) return socket;
  return fail(Code::daemon_unavailable, "the daemon ended as it started",
              concat("see ", quote(home.log())));
}

Result<bool> stop_daemon(const Home& home) {
  CARREL_TRY(const Fd connection, home.connect());
  if (!connection) return false;
  CARREL_TRY(const pid_t pid, daemon_pid(connection));
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (!process || ::syscall(SYS_pidfd_send_signal, process.get(), SIGTERM, nullptr, 0) != 0) {
    if (errno == ESRCH) return true;
    return fail_errno("signal the daemon");
  }
  pollfd ended{.fd = process.get(), .events = POLLIN, .revents = 0};
  if (::poll(&ended, 1, kPatienceSeconds * 1000) <= 0) {
    return fail(Code::daemon_unavailable, concat("the daemon (pid ", pid, ") has not stopped yet"),
                concat("see ", quote(home.log()), "; killing it loses no files"));
  }
  return true;
}

Result<> require_local(std::string_view command) {
  if (!uses_server()) return {};
  return fail(Code::invalid_request,
              concat(command, " works on this machine's state folder, and CARREL_URL is set"),
              "unset it, on the server's machine");
}

Result<Fd> stop_and_hold_off_daemon(const Home& home) {
  CARREL_TRY(Fd lock, lock_file(home.start_lock(), kPatienceSeconds));
  CARREL_CHECK(stop_daemon(home));
  return lock;
}

Result<> ask_about_work() {
  Fd socket;
  if (!uses_server()) {
    CARREL_TRY(const Home home, Home::locate());
    CARREL_TRY(socket, home.connect());
    if (!socket) return {};
  }
  Result<> idle = check_idle(std::move(socket));
  if (idle || user_agrees(idle.error().message, "stop anyway?")) return {};
  return idle;
}

Error become_daemon(const Home& home, const std::vector<std::string>& settings) {
  return take_over_and_exec(home, settings).error();
}

Result<> move_to_cluster(const Home& home, std::vector<std::string> settings) {
  CARREL_CHECK(home.prepare());
  // Hold the start lock, so that no command starts a daemon during the move.
  CARREL_TRY(const Fd lock, lock_file(home.start_lock(), kPatienceSeconds));
  for (std::string& each : daemon_variables(home)) settings.push_back(std::move(each));
  CARREL_CHECK(start_carreld(wire::kDaemonRehearsal, settings, STDERR_FILENO));
  CARREL_CHECK(stop_daemon(home));
  return start_carreld(wire::kDaemonMove, settings, STDERR_FILENO);
}

}  // namespace carrel::cli
