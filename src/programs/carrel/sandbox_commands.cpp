// The commands that use a sandbox.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/system.h"
#include "programs/carrel/commands.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/copy.h"
#include "programs/carrel/image_commands.h"
#include "programs/carrel/port.h"
#include "programs/carrel/target.h"
#include "programs/carrel/terminal.h"

namespace carrel::cli {
namespace {

Result<Job> run_program(const Options& options, Command command, bool terminal) {
  CARREL_TRY(Target target, choose_target(options, options.conversation));
  command.directory = target.directory;
  CARREL_TRY(command.user, parse_user(options.user.value_or("user")));
  if (options.timeout) {
    CARREL_TRY(const auto limit, parse_duration(*options.timeout));
    command.timeout_ms = static_cast<uint64_t>(limit.count());
  }
  if (terminal) {
    command.terminal = terminal_size();
    command.variables = terminal_variables();
  }
  std::ranges::move(std::exchange(target.variables, {}), std::back_inserter(command.variables));
  command.has_input = !options.detach && (terminal || !input_is_empty());
  command.watch_denials = options.fail_on_denial;
  CARREL_CHECK(check_command(command));
  const bool outlives_caller =
      options.detach ||
      (command.in_shell && terminal && target.conversation && ::isatty(STDOUT_FILENO) != 0);
  const RelayOptions how{.send_input = command.has_input,
                         .terminal = terminal && !options.json,
                         .one_document = options.json};
  return with_image(
      target, options,
      call_daemon({wire::ExecCall{target, std::move(command), outlives_caller}, options.json},
                  how));
}

Result<Job> prepare_exec(const Options& options) {
  if (options.detach && (options.terminal || options.fail_on_denial))
    return fail(
        Code::invalid_request, "a job has no terminal, and nobody waits for its status",
        "leave out -t and --fail-on-denial; `carrel shell -c ID` gives a terminal that lasts");
  return run_program(options, {.argv = options.operands}, options.terminal);
}

Result<Job> prepare_shell(const Options& options) {
  return run_program(options, shell_command(std::nullopt), ::isatty(STDIN_FILENO) != 0);
}

Result<Job> prepare_logs(const Options& options) {
  return call_on_conversation(
      options, wire::LogsCall{options.operands[0], options.operands[1], options.follow});
}

// Returns a descriptor of a standard stream for the daemon, or an empty Fd if it cannot be passed.
// The daemon makes the descriptor non-blocking, so a pipe, which other processes may share, is
// reopened instead of duplicated.
Fd stream_for_daemon(int number, int access) {
  struct stat status{};
  if (::fstat(number, &status) != 0) return {};
  if (S_ISSOCK(status.st_mode)) return Fd(::fcntl(number, F_DUPFD_CLOEXEC, 0));
  if (!S_ISFIFO(status.st_mode)) return {};
  Fd anew = open_path(path_of(number), access | O_NONBLOCK).value_or(Fd());
  // If the pipe's other end closed before the reopen, the new descriptor would never report it. So
  // pass the pipe only if the original has no hang-up or error.
  pollfd state{number, 0, 0};
  return ::poll(&state, 1, 0) == 0 ? std::move(anew) : Fd();
}

// Returns a socket in which our standard input and output wait as attached descriptors, or an empty
// Fd if they cannot be passed. A local daemon then reads and writes them itself, which saves each
// MCP call a hop through the CLI.
Fd socket_with_streams() {
  const Fd input = stream_for_daemon(STDIN_FILENO, O_RDONLY);
  const Fd output = stream_for_daemon(STDOUT_FILENO, O_WRONLY);
  Result<SocketPair> pair = make_socket_pair(SOCK_STREAM);
  if (uses_server() || !input || !output || !pair ||
      send_with_descriptors(pair->ours.get(), "s", std::array{input.get(), output.get()}) != 1)
    return {};
  return std::move(pair->theirs);
}

Result<Job> prepare_mcp(const Options& options) {
  CARREL_TRY(Target target, choose_target(options, options.conversation));
  return with_image(target, options, [target]() -> Result<int> {
    Fd streams = socket_with_streams();
    const RelayOptions how{.send_input = !streams, .end_with_reader = true};
    CARREL_TRY(Call call, Call::open({wire::McpCall{target}}, std::move(streams)));
    return relay(call, how);
  });
}

constexpr unsigned kSandbox = kTakesSandbox | kTakesEnvironment;

constexpr auto kSandboxCommands = std::to_array<Subcommand>({
    {"exec", "Run a command in a sandbox", "-- COMMAND...", 1, SIZE_MAX,
     kSandbox | kTakesProcess | kTakesUser | kTakesExec | kTakesJson, true, prepare_exec, R"(
Without -c or --project, the sandbox is thrown away afterwards. Input and output stream byte for byte.

Exit status: the command's own, or 128+N for signal N. 123 denied, 124 timed out,
125 refused or failed, 126 not executable, 127 not found, 130 interrupted.

Examples:
  carrel exec -- python3 -c 'print(6 * 7)'
  carrel exec --project . -- npm test
  carrel exec --project . --detach -- npm run dev
  carrel exec -c build -- bash -c 'make && ./app'
  carrel exec -c build --timeout 5m --json -- make test
  tar c src | carrel exec -c build -- tar x
)"},
    {"shell", "Open a terminal in a sandbox", "", 0, 0, kSandbox | kTakesProcess | kTakesUser, true,
     prepare_shell, R"(
In a conversation it runs on when the terminal closes, and `carrel attach` returns to it. Ctrl-]
opens Carrel's own screen, to detach or to answer a request.

Examples:
  carrel shell --project .
  carrel shell -c build
  carrel shell -c build --user root
)"},
    {"logs", "Print a job's output", "ID JOB", 2, 2, kTakesFollow, false, prepare_logs, R"(
It wakes a sleeping conversation, since the log is one of its files.

Example:
  carrel logs . 5f0c2a9d -f
)"},
    {"mcp", "Serve a sandbox to an MCP client on standard input and output", "", 0, 0,
     kSandbox | kTakesProcess, false, prepare_mcp, R"(
The tools are bash, job_output, job_stop, read_file, write_file, edit_file, workspace_status,
workspace_tool and request_access, workspace_changes for a review mount, run_code where there is a
kernel, and those that the environment declares. With -c or --project, files persist. Otherwise
they are discarded with the connection. A client's own tools still run on the host, unless you
turn them off: for Claude Code, with --restricted --tools '' --strict-mcp-config.

Examples:
  carrel mcp -c my-project --mount .:/workspace:review --allow @npm
  {"mcpServers": {"carrel": {"command": "carrel", "args": ["mcp", "-c", "my-project"]}}}
)"},
    {"cp", "Copy a file or folder into or out of a conversation", "SOURCE DESTINATION", 2, 2,
     kTakesEnvironment | kTakesCopy | kTakesJson, false, prepare_copy, R"(
One side is ID:/path. As with cp -r, a destination that is a folder receives the source under its own
name, and FOLDER/. stands for a folder's contents.

Examples:
  carrel cp ./src build:/workspace
  carrel cp build:/workspace/report.pdf .
)"},
    {"port", "Forward a local port to a server in a conversation", "ID [LOCAL:]PORT", 1, 2,
     kTakesPort | kTakesJson, false, prepare_port, R"(
It listens on 127.0.0.1 until it is interrupted. A LOCAL of 0 picks a free port.
Examples:
  carrel port build 8000
  carrel port build 9000:80
)"},
});

}  // namespace

std::span<const Subcommand> sandbox_commands() { return kSandboxCommands; }

}  // namespace carrel::cli
