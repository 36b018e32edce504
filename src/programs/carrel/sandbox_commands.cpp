// The commands that use a sandbox.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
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

// Whether standard input is closed or /dev/null. Telling the sandbox so saves a pipe, and programs
// such as ripgrep behave differently when their input is a pipe.
bool input_is_empty() {
  struct stat status{};
  return ::fstat(STDIN_FILENO, &status) != 0 ||
         (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3));
}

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
    // TERM is the only variable inherited from the caller, because it describes the terminal that
    // shows the output.
    const auto kind = environment_variable("TERM");
    if (kind && ::isatty(STDOUT_FILENO) != 0 && is_known_terminal(*kind)) {
      command.variables.push_back("TERM=" + *kind);
    }
  }
  std::ranges::move(std::exchange(target.variables, {}), std::back_inserter(command.variables));
  command.has_input = terminal || !input_is_empty();
  command.watch_denials = options.fail_on_denial;
  CARREL_CHECK(check_command(command));
  const RelayOptions how{.send_input = command.has_input,
                         .terminal = terminal && !options.json,
                         .one_document = options.json};
  return with_image(target, options,
                    call_daemon({wire::ExecCall{target, std::move(command)}, options.json}, how));
}

Result<Job> prepare_exec(const Options& options) {
  return run_program(options, {.argv = options.operands}, options.terminal);
}

Result<Job> prepare_shell(const Options& options) {
  return run_program(options, shell_command(std::nullopt), ::isatty(STDIN_FILENO) != 0);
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
// Fd if they cannot be passed.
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
Without -c, the sandbox is thrown away afterwards. Input and output stream byte for byte.

Exit status: the command's own, or 128+N for signal N. 123 denied, 124 timed out,
125 refused or failed, 126 not executable, 127 not found, 130 interrupted.

Examples:
  carrel exec -- python3 -c 'print(6 * 7)'
  carrel exec -c build -- bash -c 'make && ./app'
  carrel exec -c build --timeout 5m --json -- make test
  tar c src | carrel exec -c build -- tar x
)"},
    {"shell", "Open a terminal in a sandbox", "", 0, 0, kSandbox | kTakesProcess | kTakesUser, true,
     prepare_shell, R"(
Examples:
  carrel shell -c build
  carrel shell -c build --user root
)"},
    {"mcp", "Serve a sandbox to an MCP client on standard input and output", "", 0, 0,
     kSandbox | kTakesProcess, false, prepare_mcp, R"(
The tools are bash, read_file, write_file, edit_file, workspace_status, workspace_tool and
request_access, workspace_changes for a review mount, and those that the environment
declares. With -c, files persist. Without it,
they are discarded with the connection. A client's own tools still run on the host, unless you
turn them off: for Claude Code, with --restricted --tools '' --strict-mcp-config.

Examples:
  carrel mcp -c my-project --mount .:/workspace:review --allow registry.npmjs.org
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
