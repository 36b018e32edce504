#include "cli/commands.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/files.h"
#include "base/system.h"
#include "base/text.h"
#include "cli/copy.h"
#include "cli/daemon_control.h"
#include "cli/relay.h"
#include "cli/target.h"
#include "cli/terminal.h"
#include "core/conversation.h"
#include "core/daemon_settings.h"
#include "core/quantity.h"

namespace carrel::cli {
namespace {

Job call_daemon(wire::DaemonCall request, RelayOptions how = {}) {
  return [request = std::move(request), how]() -> Result<int> {
    CARREL_TRY(Call call, Call::open(request));
    return relay(call, how);
  };
}

// Telling the sandbox so spares a pipe, and programs such as ripgrep act on the difference.
bool input_is_empty() {
  struct stat status{};
  return ::fstat(STDIN_FILENO, &status) != 0 ||
         (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3));
}

Result<Job> run_program(const Options& options, std::vector<std::string> argv, bool terminal) {
  Command command;
  command.argv = std::move(argv);
  if (options.directory) {
    CARREL_CHECK(check_path(*options.directory));
    command.directory = resolve_against(kWorkspace, *options.directory);
  }
  CARREL_TRY(command.user, parse_user(options.user.value_or("user")));
  if (options.timeout) {
    CARREL_TRY(const auto limit, parse_duration(*options.timeout));
    command.timeout_ms = static_cast<uint64_t>(limit.count());
  }
  if (terminal) {
    command.terminal = terminal_size();
    // The one variable that comes from the caller: it describes the screen that the bytes go to.
    const auto kind = environment_variable("TERM");
    if (kind && ::isatty(STDOUT_FILENO) != 0 && is_known_terminal(*kind)) {
      command.variables.push_back("TERM=" + *kind);
    }
  }
  command.variables.insert(command.variables.end(), options.variables.begin(),
                           options.variables.end());
  command.has_input = terminal || !input_is_empty();
  command.watch_denials = options.fail_on_denial;
  CARREL_CHECK(check_command(command));
  CARREL_TRY(Target target, choose_target(options, options.conversation));
  const RelayOptions how{.send_input = command.has_input,
                         .terminal = terminal && !options.json,
                         .one_document = options.json};
  return call_daemon(wire::ExecCall{std::move(target), std::move(command), options.json}, how);
}

Result<Job> prepare_exec(const Options& options) {
  return run_program(options, options.operands, options.terminal);
}

Result<Job> prepare_shell(const Options& options) {
  return run_program(options, {"bash"}, ::isatty(STDIN_FILENO) != 0);
}

Result<Job> prepare_mcp(const Options& options) {
  CARREL_TRY(Target target, choose_target(options, options.conversation));
  return call_daemon(wire::McpCall{std::move(target)},
                     {.send_input = true, .end_with_reader = true});
}

Result<Job> prepare_list(const Options& options) {
  return call_daemon(wire::ListCall{options.json});
}

Result<Job> prepare_show(const Options& options) {
  CARREL_CHECK(ConversationId::parse(options.operands.front()));
  return call_daemon(wire::ShowCall{options.operands.front(), options.json});
}

Result<Job> prepare_remove(const Options& options) {
  for (const std::string& id : options.operands) CARREL_CHECK(ConversationId::parse(id));
  return call_daemon(wire::RemoveCall{options.operands, options.json});
}

template <bool files_too>
Result<Job> prepare_take_away(const Options& options) {
  CARREL_CHECK(ConversationId::parse(options.operands.front()));
  return call_daemon(wire::TakeAwayCall{options.operands.front(), files_too, options.json});
}

Result<Job> prepare_notices(const Options& options) {
  CARREL_CHECK(ConversationId::parse(options.operands.front()));
  std::vector<Audience> audiences{Audience::user, Audience::model};
  if (options.audience) {
    CARREL_TRY(const Audience only, parse_audience(*options.audience));
    audiences = {only};
  }
  return call_daemon(wire::NoticesCall{options.operands.front(), audiences, options.json});
}

Result<Job> prepare_doctor(const Options& options) {
  return call_daemon(wire::DoctorCall{options.json});
}

Result<Job> prepare_status(const Options& options) {
  return [json = options.json]() -> Result<int> {
    CARREL_TRY(const Home home, local_home());
    CARREL_TRY(Fd socket, home.connect());
    if (socket) {
      CARREL_TRY(Call call, Call::open(std::move(socket), wire::StatusCall{json}));
      return relay(call, {});
    }
    CARREL_CHECK(print(json ? concat(R"({"running":false,"pid":null,"node":)",
                                     json_string(host_name()), R"(,"home":)",
                                     json_string(home.path()), R"(,"sandboxes":0,"pool":0})", "\n")
                            : "The daemon is not running. It starts when a command needs it.\n"));
    return 0;
  };
}

Result<Job> prepare_stop(const Options& options) {
  return [json = options.json]() -> Result<int> {
    CARREL_TRY(const Home home, local_home());
    CARREL_TRY(const bool stopped, stop_daemon(home));
    if (json) CARREL_CHECK(print(concat(R"({"stopped":)", stopped ? "true" : "false", "}\n")));
    return 0;
  };
}

Result<Job> prepare_serve(const Options& options) {
  if (options.listen) return not_supported("--listen", "this version serves only its local socket");
  if (options.database)
    return not_supported("--database", "this version keeps its state in SQLite");
  if (options.pool) ::setenv(kPoolVariable, options.pool->c_str(), 1);
  if (options.most_sandboxes) ::setenv(kMaxSandboxesVariable, options.most_sandboxes->c_str(), 1);
  // Checked now: a mistake must not cost the running daemon its life.
  CARREL_CHECK(read_daemon_settings(environment_variable));
  return []() -> Result<int> {
    CARREL_TRY(const Home home, local_home());
    return std::unexpected(become_daemon(home));
  };
}

constexpr unsigned kSandbox = kTakesSandbox | kTakesEnvironment;

constexpr auto kSubcommands = std::to_array<Subcommand>({
    {"exec", "Run a command in a sandbox", "-- COMMAND...", 1, SIZE_MAX,
     kSandbox | kTakesProcess | kTakesExec | kTakesJson, true, prepare_exec, R"(
Without -c, the sandbox is thrown away afterwards. Input and output stream byte for byte.

Exit status: the command's own, or 128+N for signal N. 123 denied, 124 timed out,
125 refused or failed, 126 not executable, 127 not found, 130 interrupted.

Examples:
  carrel exec -- python3 -c 'print(6 * 7)'
  carrel exec -c build -- bash -c 'make && ./app'
  carrel exec -c build --timeout 5m --json -- make test
  tar c src | carrel exec -c build -- tar x
)"},
    {"shell", "Open a terminal in a sandbox", "", 0, 0, kSandbox | kTakesProcess, true,
     prepare_shell, R"(
Examples:
  carrel shell -c build
  carrel shell -c build --user root
)"},
    {"mcp", "Serve a sandbox to an MCP client on standard input and output", "", 0, 0, kSandbox,
     false, prepare_mcp, R"(
The tools are bash, read_file, write_file, edit_file and workspace_status. With -c, files persist.
Without it, they are discarded with the connection.

Examples:
  claude mcp add carrel -- carrel mcp -c my-project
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
    {"ls", "List conversations", "", 0, 0, kTakesJson, false, prepare_list, R"(
Example:
  carrel ls --json
)"},
    {"show", "Show one conversation, without waking it", "ID", 1, 1, kTakesJson, false,
     prepare_show, R"(
Example:
  carrel show build
)"},
    {"notices", "Show what a conversation has lost and not yet been told of", "ID", 1, 1,
     kTakesAudience | kTakesJson, false, prepare_notices, R"(
Reading consumes nothing: the next call still delivers them.

Example:
  carrel notices build --audience model
)"},
    {"sleep", "End a conversation's processes, and keep its files", "ID", 1, 1, kTakesJson, false,
     prepare_take_away<false>, R"(
Example:
  carrel sleep build
)"},
    {"reset", "Delete a conversation's files, and keep the conversation", "ID", 1, 1, kTakesJson,
     false, prepare_take_away<true>, R"(
Example:
  carrel reset build
)"},
    {"rm", "Delete conversations, with their files", "ID...", 1, SIZE_MAX, kTakesJson, false,
     prepare_remove, R"(
Example:
  carrel rm build demo
)"},
    {"status", "Show whether the daemon runs, without starting it", "", 0, 0, kTakesJson, false,
     prepare_status, R"(
Example:
  carrel status --json
)"},
    {"stop", "Stop the daemon and every sandbox; conversations keep their files", "", 0, 0,
     kTakesJson, false, prepare_stop, R"(
Example:
  carrel stop
)"},
    {"serve", "Run the daemon in the foreground", "", 0, 0, kTakesServe, false, prepare_serve, R"(
It takes over from a daemon that a command started.

Examples:
  carrel serve --pool 8
  systemd-run --user --scope -p Delegate=yes carrel serve    with a cgroup, for [limits]
)"},
    {"doctor", "Try each kernel feature, and say how to fix what is missing", "", 0, 0, kTakesJson,
     false, prepare_doctor, R"(
Exits 1 if no sandbox can be made. What is only "limited" does not fail it.

Example:
  carrel doctor
)"},
});

}  // namespace

std::span<const Subcommand> subcommands() { return kSubcommands; }

Result<> print(std::string_view text) { return write_output(STDOUT_FILENO, text); }

}  // namespace carrel::cli
