// The part of Turn that runs the caller's own test of success.
#include "lib/base/text.h"
#include "services/turns/turn.h"

namespace carrel::turns {
namespace {

constexpr size_t kLongestCheckOutput = size_t{32} << 10U;

Task<> keep_output(ClippedOutput* output, const wire::Frame* frame) {
  output->append(frame->payload);
  co_return;
}

// Otherwise `npm test | tail`, or a failed line before the last, would pass. Not every sh has
// pipefail, and to ask for an unknown option ends a shell.
std::string strict_script(const std::string& command) {
  return concat("(set -o pipefail) 2>/dev/null && set -o pipefail; ",
                trim(command).contains('\n') ? "set -e; " : "", command);
}

}  // namespace

// As the agent, so that what it is denied is the turn's, and it can do nothing that the agent
// cannot.
Task<Result<Exit>> Turn::run_script(std::string script, ClippedOutput* output) {
  Command command = shell_command(std::move(script));
  command.directory = turn_setup_.plan.directory;
  command.variables = turn_setup_.plan.variables;
  command.leaves_nothing = true;
  const std::shared_ptr<SandboxHandle> sandbox = maintenance_handle();
  sandbox->go_unrecorded();
  const auto on_output = [output](wire::Frame& frame) { return keep_output(output, &frame); };
  Result<Exit> exit =
      co_await follow(stop_->cancellation.track(sandbox->execute(command, false)), on_output);
  CARREL_CO_CHECK(stop_->cancellation.check());
  co_return exit;
}

// The harness would fail there too, but as if another try could help.
Task<Result<>> Turn::check_directory() {
  if (turn_setup_.plan.directory == kWorkspace) co_return Result<>();
  ClippedOutput unread(kLongestCheckOutput);
  CARREL_CO_CHECK(co_await run_script(":", &unread));
  co_return Result<>();
}

Task<Result<>> Turn::run_checks() {
  const Check check = turn_setup_.plan.check;
  while (!check.command.empty() && !log_->outcome().failure_of_agent()) {
    log_->add("check_started", {{"command", to_utf8(check.command)}});
    ClippedOutput output(kLongestCheckOutput);
    const Result<Exit> ran = co_await run_script(strict_script(check.command), &output);
    // What it has printed shows which test hung.
    if (const auto failure = log_->outcome().failure();
        !ran && failure && failure->error.code == Code::timed_out)
      log_->add("check",
                {{"exit_code", kStatusTimedOut}, {"output", output.text()}, {"retried", false}});
    CARREL_CO_TRY(const Exit exit, Result<Exit>(ran));
    const int status = exit_code(exit);
    std::string text = output.text();
    for (const std::string& remark : exit_remarks(exit, {}, sandbox_->environment().limits))
      text += concat(text.empty() || text.ends_with('\n') ? "" : "\n", "carrel: ", to_utf8(remark),
                     "\n");
    const bool goes_back = status != 0 && log_->outcome().failed_checks() < check.retries;
    log_->add("check", {{"exit_code", status}, {"output", text}, {"retried", goes_back}});
    if (!goes_back) break;
    updates_->end_message();
    const std::vector<std::string> texts{check_prompt(log_->row().id, check.command, status, text)};
    CARREL_CO_CHECK(co_await have_agent_work(texts));
  }
  co_return Result<>();
}

}  // namespace carrel::turns
