#include "services/turns/check.h"

#include "lib/base/text.h"
#include "model/text/clipped_output.h"
#include "services/turns/harness/briefing.h"

namespace carrel::turns {
namespace {

constexpr size_t kLongestCheckOutput = size_t{32} << 10U;

Task<> keep_output(ClippedOutput* output, const wire::Frame* frame) {
  output->append(frame->payload);
  co_return;
}

// Without these options, `npm test | tail` or a failure before the last line would pass. pipefail
// is tried in a subshell first, because not every sh has it and an unknown option ends the shell.
std::string strict_script(const std::string& command) {
  return concat("(set -o pipefail) 2>/dev/null && set -o pipefail; ",
                trim(command).contains('\n') ? "set -e; " : "", command);
}

// Runs the script as the agent, so that its denials count for the turn and it has no more access
// than the agent.
Task<Result<Exit>> run_script(TurnContext* turn, std::string script, ClippedOutput* output) {
  Command command = shell_command(std::move(script));
  command.directory = turn->setup.plan.directory;
  command.variables = turn->setup.plan.variables;
  command.leaves_nothing = true;
  const std::shared_ptr<SandboxHandle> sandbox = turn->maintenance_handle();
  sandbox->go_unrecorded();
  const auto on_output = [output](wire::Frame& frame) { return keep_output(output, &frame); };
  Result<Exit> exit =
      co_await follow(turn->stop->cancellation.track(sandbox->execute(command, false)), on_output);
  CARREL_CO_CHECK(turn->stop->cancellation.check());
  co_return exit;
}

}  // namespace

Task<Result<>> check_directory(TurnContext* turn) {
  if (turn->setup.plan.directory == kWorkspace) co_return Result<>();
  ClippedOutput unread(kLongestCheckOutput);
  CARREL_CO_CHECK(co_await run_script(turn, ":", &unread));
  co_return Result<>();
}

Task<Result<std::optional<std::string>>> run_check(TurnContext* turn) {
  const Check check = turn->setup.plan.check;
  turn->log->add("check_started", {{"command", to_utf8(check.command)}});
  ClippedOutput output(kLongestCheckOutput);
  Result<Exit> ran = co_await run_script(turn, strict_script(check.command), &output);
  // Keep the output of a check that timed out, because it shows which test hung.
  if (const auto failure = turn->log->outcome().failure();
      !ran && failure && failure->error.code == Code::timed_out)
    turn->log->add("check",
                   {{"exit_code", kStatusTimedOut}, {"output", output.text()}, {"retried", false}});
  CARREL_CO_TRY(const Exit exit, std::move(ran));
  const int status = exit_code(exit);
  std::string text = output.text();
  for (const std::string& remark : exit_remarks(exit, {}, turn->sandbox->limits()))
    text +=
        concat(text.empty() || text.ends_with('\n') ? "" : "\n", "carrel: ", to_utf8(remark), "\n");
  const bool goes_back = status != 0 && turn->log->outcome().failed_checks() < check.retries;
  turn->log->add("check", {{"exit_code", status}, {"output", text}, {"retried", goes_back}});
  if (!goes_back) co_return std::nullopt;
  co_return check_prompt(turn->log->row().id, check.command, status, text);
}

}  // namespace carrel::turns
