// The commands for an agent's own interface.
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "model/conversation/conversation.h"
#include "programs/carrel/commands.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/image_commands.h"
#include "programs/carrel/target.h"
#include "programs/carrel/terminal.h"

namespace carrel::cli {
namespace {

bool has_terminal() { return ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0; }

// This is a call of its own, so that Ctrl-C can end the download before the terminal is raw.
Result<> install_if_missing(wire::AgentCall call, wire::Meter meter) {
  call.only_check = true;
  CARREL_TRY(const bool is_installed, ask_daemon<bool>(call));
  if (is_installed) return {};
  write_fully(STDERR_FILENO, concat("carrel: installing ", call.harness, "\n"));
  CARREL_CHECK(call_daemon({wire::InstallHarnessCall{
      call.harness, uses_server() ? std::vector<std::string>() : download_variables(), meter,
      true}})());
  return {};
}

Result<Job> prepare_agent(const Options& given) {
  Options options = given;
  if (!options.project && options.mounts.empty() && !uses_server()) options.project = ".";
  wire::AgentCall call{.harness = options.operands.front(), .model = options.model.value_or("")};
  CARREL_CHECK(check_harness_name(call.harness));
  if (options.model) CARREL_CHECK(check_model_name(*options.model));
  CARREL_TRY(call.target, choose_target(options, options.conversation));
  if (!uses_server()) call.variables = own_variables();
  call.command.argv.assign(options.operands.begin() + 1, options.operands.end());
  call.command.has_input = has_terminal() || (!input_is_empty() && ::isatty(STDIN_FILENO) == 0);
  if (has_terminal()) {
    call.command.terminal = terminal_size();
    call.command.variables = terminal_variables();
  }
  return with_image(call.target, options, [call, meter = meter_for(options)]() -> Result<int> {
    CARREL_CHECK(install_if_missing(call, meter));
    return call_daemon({call},
                       {.send_input = call.command.has_input, .terminal = has_terminal()})();
  });
}

Result<Job> prepare_attach(const Options& options) {
  CARREL_CHECK(ConversationId::parse(options.operands.front()));
  if (!has_terminal())
    return fail(Code::invalid_request, "attach needs a terminal",
                "run it in one; over ssh, use ssh -t");
  const wire::AttachCall call{options.operands.front(),
                              options.operands.size() > 1 ? options.operands[1] : "",
                              terminal_size()};
  return call_daemon({call}, {.send_input = true, .terminal = true});
}

int report_refusal(const Error& error, bool /*as_json*/) {
  write_fully(STDERR_FILENO, error_lines(error));
  return kStatusRefused;
}

constexpr auto kAgentCommands = std::to_array<Subcommand>({
    {"agent", "Run a coding agent's own interface on a private copy of your project",
     "NAME [-- ARGS...]", 1, SIZE_MAX,
     kTakesSandbox | kTakesEnvironment | kTakesProcess | kTakesModel, false, prepare_agent, R"(
NAME is claude, codex, opencode, pi or gemini, and is installed at first use. ARGS go to it. Without
--project or --mount, the project is this folder. Its own permission prompts are off.

The key is that of ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY. Without one, Claude Code uses
CLAUDE_CODE_OAUTH_TOKEN, and Codex its login to ChatGPT. None of them enters the sandbox.

Ctrl-] opens Carrel's own screen, to answer a request or to detach. The agent runs on when the terminal
closes, and the same command returns to it. The exit status is the agent's, or 125 if Carrel failed.

Examples:
  carrel agent claude
  carrel agent codex --allow @npm
  carrel agent claude -- --continue
)",
     report_refusal},
    {"attach", "Return to an agent or a shell that is still running", "ID [JOB]", 1, 2, 0, false,
     prepare_attach, R"(
Without JOB, it is the newest that no terminal shows. A terminal that still shows it is detached.

Example:
  carrel attach .
)",
     report_refusal},
});

}  // namespace

std::span<const Subcommand> agent_commands() { return kAgentCommands; }

}  // namespace carrel::cli
