#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "model/conversation/turn_status.h"
#include "programs/carrel/commands.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/image_commands.h"
#include "programs/carrel/target.h"

namespace carrel::cli {

// The commands for turns and harnesses.
namespace {

// Room for a prompt of 1 MiB, with every character escaped for JSON.
constexpr size_t kLargestInput = size_t{3} << 20U;

Result<std::string> read_input(std::string_view what) {
  if (::isatty(STDIN_FILENO) != 0)
    return fail(Code::invalid_request, concat(what, " would be read from a terminal"),
                "pipe it in");
  Result<std::string> text = read_to_end(STDIN_FILENO, kLargestInput);
  if (!text && text.error().code == Code::too_large)
    return fail(Code::too_large, concat(what, " is over the limit: a prompt may have 1 MiB"),
                "copy the text into the sandbox as a file, and name that");
  if (text && trim(*text).empty())
    return fail(Code::invalid_request, "standard input is empty", concat("send ", what, " there"));
  if (text) *text = without_byte_order_mark(*text);
  return text;
}

// The caller's model API keys and URLs. None go to a remote server, which would get the key of
// every provider although it needs one at most.
std::vector<std::string> model_variables() {
  std::vector<const char*> names{kBearerVariable};
  for (const ModelApiInfo& each : kModelApis)
    names.insert(names.end(), {each.key_variable, each.url_variable});
  return uses_server() ? std::vector<std::string>() : environment_variables(names);
}

Result<wire::TurnCall> turn_call(const Options& options) {
  wire::TurnCall call{.harness = options.harness.value_or(""),
                      .model = options.model.value_or(""),
                      .variables = model_variables(),
                      .environment_is_default = !options.environment};
  if (options.harness && *options.harness != kCommandHarness)
    CARREL_CHECK(check_harness_name(*options.harness));
  if (options.model) CARREL_CHECK(check_model_name(*options.model));
  if (options.timeout) {
    CARREL_TRY(const auto limit, parse_duration(*options.timeout));
    call.timeout_ms = static_cast<uint64_t>(limit.count());
  }
  if (options.max_tokens) {
    // Allow underscores between digits, as an environment file does.
    std::string digits = *options.max_tokens;
    std::erase(digits, '_');
    call.max_tokens = parse_unsigned(digits).value_or(0);
  }
  if (options.max_tokens && call.max_tokens == 0)
    return fail(Code::invalid_request,
                concat(quote(*options.max_tokens), " is not a number of tokens"),
                "give a whole number above zero, such as 500000");
  call.check = options.check;
  if (options.check_retries) {
    call.check_retries = parse_unsigned(*options.check_retries);
    if (!call.check_retries)
      return fail(Code::invalid_request,
                  concat(quote(*options.check_retries), " is not a number of retries"),
                  "give a whole number, such as 2");
  }
  CARREL_TRY(call.target, choose_target(options, options.conversation));
  return call;
}

// Reports a lost sandbox as a failed turn. Once a turn has begun, an error must not look like a
// refusal to run it.
Error as_turn_failure(Error error) {
  if (error.code == Code::sandbox_lost) error.code = Code::harness_failed;
  return error;
}

int report_run(const Error& given, bool as_json) {
  const Error error = as_turn_failure(given);
  if (as_json) write_fully(STDOUT_FILENO, unstarted_outcome_json(error) + "\n");
  write_fully(STDERR_FILENO, error_lines(error));
  return error.code == Code::harness_failed || error.code == Code::io_error ? 1 : kTurnRefused;
}

int report_activation(const Error& given, bool /*as_json*/) {
  report_run(given, true);
  return activate_status(is_retryable(as_turn_failure(given).code) ? TurnStatus::retryable_failure
                                                                   : TurnStatus::fatal_failure);
}

Result<Job> prepare_run(const Options& options) {
  CARREL_TRY(wire::TurnCall call, turn_call(options));
  CARREL_TRY(call.text,
             options.operands.front() == "-" ? read_input("the prompt") : options.operands.front());
  call.takes_answers = ::isatty(STDIN_FILENO) != 0 && ::isatty(STDERR_FILENO) != 0;
  call.target.interactive = call.target.interactive || call.takes_answers;
  call.prints_to_terminal = ::isatty(STDOUT_FILENO) != 0;
  return with_image(
      call.target, options,
      call_daemon({call, options.json}, {.send_input = call.takes_answers, .is_turn = true}));
}

Result<Job> prepare_activate(const Options& options) {
  CARREL_TRY(wire::TurnCall call, turn_call(options));
  call.is_activation = true;
  CARREL_TRY(call.text, read_input("the request"));
  return with_image(call.target, options, call_daemon({call, true}, {.is_turn = true}));
}

Result<Job> prepare_turns(const Options& options) {
  return call_on_conversation(options, wire::ListTurnsCall{options.operands.front()});
}

Result<Job> prepare_install(const Options& options) {
  CARREL_CHECK(check_harness_name(options.operands.front()));
  return call_daemon(
      {wire::InstallHarnessCall{options.operands.front(),
                                uses_server() ? std::vector<std::string>() : download_variables(),
                                meter_for(options)},
       options.json});
}

constexpr unsigned kTurn =
    kTakesSandbox | kTakesEnvironment | kTakesProcess | kTakesTurn | kTakesJson;

constexpr auto kTurnCommands = std::to_array<Subcommand>({
    {"run", "Have a coding agent do one turn in a sandbox", "PROMPT", 1, 1, kTurn, false,
     prepare_run, R"(
The agent's last words go to standard output, and progress to standard error. A PROMPT of - is read from
standard input. Without a [model], the key is that of ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN,
OPENAI_API_KEY or GEMINI_API_KEY; it never enters the sandbox. On a terminal, you are asked for approvals.
With a review mount and no -c, a conversation is made up, so that the changes are kept.

Exit status: 0 completed, 1 blocked or failed, 2 refused, 130 interrupted.

Examples:
  carrel harness install claude
  carrel run -c fix --harness claude --project . 'Make the tests pass.'
  carrel run -c fix --check 'npm test' --check-retries 2 'Make the tests pass.'
)",
     report_run},
    {"activate", "Do one turn for a program: a JSON request in, JSON events out", "", 0, 0, kTurn,
     false, prepare_activate, R"(
The request has conversation, environment, activation_id, instructions, and either prompt or
resume: {"call", "result"}. Events are printed one to a line, with the outcome last.

Exit status: 0 completed, 2 fatal_failure, 3 blocked, 4 retryable_failure, 5 paused, 130 cancelled.

Example:
  echo '{"conversation": "fix", "prompt": "Make the tests pass.", "activation_id": "job-17"}' |
    carrel activate -e agent.toml
)",
     report_activation},
    {"turns", "List a conversation's turns, with their outcomes", "ID", 1, 1, kTakesJson, false,
     prepare_turns, R"(
Example:
  carrel turns fix
)"},
    {"harness install", "Download a coding agent", "NAME", 1, 1, kTakesQuiet | kTakesJson, false,
     prepare_install, R"(
NAME is claude, codex, opencode, pi or gemini. Its pinned packages and a Node become a read-only bundle.
NPM_CONFIG_REGISTRY and CARREL_CONDA_FORGE name mirrors.

Example:
  carrel harness install claude
)"},
});

}  // namespace

std::span<const Subcommand> turn_commands() { return kTurnCommands; }

}  // namespace carrel::cli
