#include "services/turns/model/model_meter.h"

#include "lib/base/text.h"
#include "services/conversations/notice_inbox.h"
#include "services/turns/harness/briefing.h"
#include "services/turns/model/model_api.h"

namespace carrel::turns {
namespace {

constexpr size_t kMostDeniedServerTools = 64;
constexpr size_t kMostNamedAbsent = 5;
// A request's cost is known only after it is sent, so this bounds how far a turn can exceed its
// budget.
constexpr size_t kMostRequestsAtOnce = 16;

}  // namespace

std::string ModelMeter::placeholder() const {
  return turn_.agent && turn_.setup.plan.model && !turn_.has_ended() ? turn_.agent->placeholder()
                                                                     : "";
}

void ModelMeter::deny_server_tool(const Denial& denial) {
  if ((denial.quiet && denied_server_tools_.size() >= kMostDeniedServerTools) ||
      !denied_server_tools_.emplace(denial.target, denial.quiet).second)
    return;
  turn_.log->add("denial", members_of(denial_details(denial, "")));
  turn_.fail_if_flooded();
}

void ModelMeter::note_delivery() {
  if (!std::exchange(is_delivered_, true))
    turn_.log->add("tools_delivered", {{"tools", listed_.size()}});
}

// For a built-in harness, fetching the tools is not enough, because a setting in the workspace can
// still hide them from the model. A harness also drops a tool whose schema it dislikes, which is
// tolerated because workspace_tool reaches that tool.
Result<> ModelMeter::check_delivery(const ModelRequest& request) {
  if (is_delivered_ || !request.is_main) return {};
  if (!turn_.agent->has_fetched_tools())
    return std::unexpected(turn_.agent->failure("called the model before it had fetched its tools",
                                                Code::tools_not_delivered));
  std::vector<std::string> absent = turn_.setup.plan.profile != nullptr
                                        ? tools_left_out(listed_, request.tools)
                                        : std::vector<std::string>();
  if (std::ranges::count(absent, kDispatchTool) + std::ranges::count(absent, kStatusTool) == 0) {
    note_delivery();
    return {};
  }
  const size_t count = absent.size();
  absent.resize(std::min(count, kMostNamedAbsent));
  Error error = turn_.agent->failure(
      concat("left ", count, " of its tools out of its request to the model: ", join(absent, ", ")),
      Code::tools_not_delivered);
  error.hint = "remove the harness's setting in the workspace that hides them";
  // Not retryable: the harness has the tools, and would hide them again.
  turn_.fail_with(Failure{error, false});
  return std::unexpected(error);
}

Task<Result<ModelPermit>> ModelMeter::admit(const ModelRequest* request, std::string* /*body*/,
                                            Cancellation* gone) {
  gone->when_cancelled([changed = turn_.changed] { changed->notify(); });
  while ((!client_calls_.empty() || model_requests_.size() >= kMostRequestsAtOnce) &&
         !turn_.is_over() && !gone->cancelled())
    co_await turn_.changed->wait();
  if (turn_.is_over() || gone->cancelled()) co_return fail(Code::forbidden, "the turn has ended");
  const auto decide = [&]() -> Result<ModelPermit> {
    CARREL_CHECK(turn_.services.tokens.recheck(turn_.setup.who));
    CARREL_CHECK(check_delivery(*request));
    return permit_for(model(), turn_.services.secrets);
  };
  Result<ModelPermit> permit = decide();
  if (!permit) turn_.fail_with(permit.error());
  if (!permit) co_return permit;
  // Refuse the request if even one more token would exceed the budget.
  if (request->generates) check_tokens(1);
  if (turn_.is_stopped()) co_return fail(Code::budget_exceeded, "the turn's tokens are used up");
  model_requests_[request] = 0;
  co_return permit;
}

void ModelMeter::acknowledge_notices(const std::function<bool(const Notice&)>& were_carried) {
  std::vector<Notice> carried;
  std::ranges::copy_if(unacknowledged_, std::back_inserter(carried), were_carried);
  if (carried.empty()) return;
  std::erase_if(unacknowledged_, were_carried);
  turn_.services.loop.spawn(
      acknowledge_as(&turn_.services.notices, turn_.setup.who, turn_.key().id, std::move(carried)));
}

void ModelMeter::take_acceptance(const ModelRequest& request) {
  // A request for a title may quote the prompt, and tells the agent nothing.
  if (!request.is_main) return;
  if (turn_.updates) {
    turn_.updates->drop_text(false);
    // The built-in harnesses append a new answer to one that broke off, or to a summary of their
    // history, so start a new message here.
    if (turn_.setup.plan.profile != nullptr && !faults_.take_continuation())
      turn_.updates->end_message();
  }
  const std::string mark = briefing_mark(turn_.log->row().id);
  acknowledge_notices(
      [&](const Notice& notice) { return carries(request.body, mark, notice.text); });
}

void ModelMeter::take_usage_so_far(const ModelRequest& request, const Usage& usage) {
  const auto found = model_requests_.find(&request);
  if (found == model_requests_.end()) return;
  // An estimate counts for less while the answer streams, because the real usage is reported soon.
  found->second = usage.estimated ? usage.output_tokens / 2 : usage.tokens();
  check_tokens(0);
}

void ModelMeter::check_tokens(uint64_t more) {
  const uint64_t most = turn_.setup.plan.budget.tokens;
  uint64_t used = turn_.log->outcome().usage().tokens() - tokens_before_ + more;
  for (const auto& [request, tokens] : model_requests_) used += tokens;
  if (most == 0 || used <= most) return;
  turn_.fail_with(
      Error{Code::budget_exceeded, concat("the turn has used up its budget of ", most, " tokens"),
            "the files and the events so far are kept; --max-tokens or budget.tokens allows more"});
}

void ModelMeter::announce_retry(const Failure& fault, unsigned attempt,
                                std::chrono::milliseconds wait) {
  turn_.log->add("model_retry",
                 {{"attempt", attempt}, {"wait_ms", wait.count()}, {"error", failure_json(fault)}});
}

// Some harnesses end their turn after an error as if all were well.
void ModelMeter::take_refusal(const Error& error, int status) {
  if (turn_.is_over()) return;
  if (turn_.updates) turn_.updates->drop_text(true);
  const Failure failure{
      {Code::model_error, "the request was not passed to the model: " + error.message, error.hint}};
  take_report({.generates = true}, {.status = status, .failure = failure});
}

void ModelMeter::take_report(const ModelRequest& request, const ModelReport& report) {
  model_requests_.erase(&request);
  turn_.changed->notify();
  if (!request.generates) return;
  const bool is_main = request.is_main;
  turn_.log->add("model_request", model_request_event(model().api, request, report));
  check_tokens(0);
  turn_.fail_if_flooded();
  if (is_main && report.failure && turn_.updates) turn_.updates->drop_text(true);
  if (faults_.take_report(is_main, report, model().retries, Clock::now()))
    turn_.fail_with(*report.failure);
}

}  // namespace carrel::turns
