#include "lib/base/text.h"
#include "model/text/last_words.h"
#include "services/conversations/notice_inbox.h"
#include "services/turns/model/model_api.h"
#include "services/turns/model/retry_policy.h"
#include "services/turns/turn.h"

namespace carrel::turns {

// The part of Turn that judges its harness by what that asks of the model.
namespace {

// With model.retries, the user has said how long to go on, and a harness would go on for minutes.
constexpr unsigned kMostFailuresInRow = 2;
// Some harnesses would try a wrong key for minutes too.
constexpr unsigned kMostRefusalsAtStart = 3;
constexpr size_t kMostDeniedServerTools = 64;
constexpr size_t kMostNamedAbsent = 5;
// What each costs is known only once it has been sent, so this bounds how far a budget can be
// passed.
constexpr size_t kMostRequestsAtOnce = 16;

Task<> acknowledge_as(Conversations* conversations, Authority who, std::string conversation,
                      std::vector<Notice> notices) {
  const NoticeInbox inbox{conversations, &who, std::move(conversation)};
  co_await acknowledge(inbox, std::move(notices));
}

}  // namespace

Result<ModelPermit> permit_for(const ModelAccess& access, const Secrets& secrets) {
  ModelPermit permit{access.url, access.callers_headers, access.plain_keys};
  for (const auto& [name, value] : access.headers) {
    CARREL_TRY(permit.headers[name], secrets.expand_header(value, "[model]", &permit.keys));
  }
  return permit;
}

std::string Turn::placeholder() const {
  return agent_ && turn_setup_.plan.model && !has_ended_ ? agent_->placeholder() : "";
}

bool Turn::is_main(const net::Head& head, std::span<const std::string> tools) const {
  if (turn_setup_.plan.profile == nullptr) return true;
  const json::object* marks = object_at(&turn_setup_.plan.profile->data, "subagent");
  return !tools.empty() && head.header(lower_case(text_at(marks, "header"))).empty() &&
         std::ranges::count(tools, text_at(marks, "tool")) == 0;
}

void Turn::deny_server_tool(const std::string& name, bool blocks) {
  const std::string target = data_excerpt(name, 100);
  if ((!blocks && denied_server_tools_.size() >= kMostDeniedServerTools) ||
      !denied_server_tools_.emplace(target, blocks).second)
    return;
  const Denial denial{.kind = DenialKind::tool,
                      .target = target,
                      .quiet = !blocks,
                      .remedy =
                          "the model's vendor would run it, outside the boundary; to allow "
                          "it, add to [model]: server_tools = true"};
  log_->add("denial", members_of(denial_details(denial, "")));
  if (log_->is_overfull()) fail_with(agent_->failure(std::string(kFloods)));
}

void Turn::note_delivery() {
  if (!std::exchange(is_delivered_, true))
    log_->add("tools_delivered", {{"tools", listed_.size()}});
}

// To have fetched them is not enough for the five: a setting in the workspace can still hide them.
// A harness also drops a tool whose schema it dislikes, but workspace_tool reaches that one.
Result<> Turn::check_delivery(const ModelRequest& request) {
  if (is_delivered_ || !request.is_main) return {};
  if (!agent_->has_fetched_tools())
    return std::unexpected(agent_->failure("called the model before it had fetched its tools",
                                           Code::tools_not_delivered));
  std::vector<std::string> absent = turn_setup_.plan.profile != nullptr
                                        ? tools_left_out(listed_, request.tools)
                                        : std::vector<std::string>();
  if (std::ranges::count(absent, kDispatchTool) + std::ranges::count(absent, kStatusTool) == 0) {
    note_delivery();
    return {};
  }
  const size_t count = absent.size();
  absent.resize(std::min(count, kMostNamedAbsent));
  Error error = agent_->failure(
      concat("left ", count, " of its tools out of its request to the model: ", join(absent, ", ")),
      Code::tools_not_delivered);
  error.hint = "remove the harness's setting in the workspace that hides them";
  // It has the tools, and would hide them again.
  fail_with(Failure{error, false});
  return std::unexpected(error);
}

Task<Result<ModelPermit>> Turn::admit(const ModelRequest* request, Cancellation* gone) {
  gone->when_cancelled([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->changed_.notify();
  });
  while ((!client_calls_.empty() || model_requests_.size() >= kMostRequestsAtOnce) &&
         !is_stopped() && !has_ended_ && !gone->cancelled())
    co_await changed_.wait();
  if (is_stopped() || has_ended_ || gone->cancelled())
    co_return fail(Code::forbidden, "the turn has ended");
  const auto decide = [&]() -> Result<ModelPermit> {
    CARREL_CHECK(services().tokens.recheck(turn_setup_.who));
    CARREL_CHECK(check_delivery(*request));
    return permit_for(model(), services().secrets);
  };
  Result<ModelPermit> permit = decide();
  if (!permit) fail_with(permit.error());
  if (!permit) co_return permit;
  // Whatever it asked for would take it past the budget.
  if (request->generates) check_tokens(1);
  if (is_stopped()) co_return fail(Code::budget_exceeded, "the turn's tokens are used up");
  model_requests_[request] = 0;
  co_return permit;
}

void Turn::acknowledge_notices(const std::function<bool(const Notice&)>& were_carried) {
  std::vector<Notice> carried;
  std::ranges::copy_if(unacknowledged_, std::back_inserter(carried), were_carried);
  if (carried.empty()) return;
  std::erase_if(unacknowledged_, were_carried);
  services().loop.spawn(
      acknowledge_as(&services().conversations, turn_setup_.who, key().id, std::move(carried)));
}

void Turn::take_acceptance(const ModelRequest& request) {
  // A request for a title may quote the prompt, and tells the agent nothing.
  if (!request.is_main) return;
  if (updates_) {
    updates_->doubt_words(false);
    // The five join a new answer to one that broke off, or to a summary of their history.
    if (turn_setup_.plan.profile != nullptr && !std::exchange(answer_goes_on_, false))
      updates_->end_message();
  }
  const std::string mark = briefing_mark(log_->row().id);
  acknowledge_notices(
      [&](const Notice& notice) { return carries(request.body, mark, notice.text); });
}

void Turn::take_usage_so_far(const ModelRequest& request, const Usage& usage) {
  const auto found = model_requests_.find(&request);
  if (found == model_requests_.end()) return;
  // What is only estimated while it streams is soon reported.
  found->second = usage.estimated ? usage.output_tokens / 2 : usage.tokens();
  check_tokens(0);
}

void Turn::check_tokens(uint64_t more) {
  const uint64_t most = turn_setup_.plan.budget.tokens;
  uint64_t used = log_->outcome().usage().tokens() - tokens_before_ + more;
  for (const auto& [request, tokens] : model_requests_) used += tokens;
  if (most == 0 || used <= most) return;
  fail_with(
      Error{Code::budget_exceeded, concat("the turn has used up its budget of ", most, " tokens"),
            "the files and the events so far are kept; --max-tokens or budget.tokens allows more"});
}

Clock::time_point Turn::take_fault(const ModelRequest& request, const Failure& fault,
                                   bool was_shown) {
  if (!request.is_main) return *(side_faults_since_ = side_faults_since_.value_or(Clock::now()));
  if (!faults_) faults_ = {.since = Clock::now()};
  latest_fault_ = fault;
  faults_->was_shown = faults_->was_shown || was_shown;
  return faults_->since;
}

// After a tool's result, the others' models may have nothing to add. Google's only fail that way.
bool Turn::takes_empty_answer() const {
  return awaits_tool_result_ && model().api != ModelApi::gemini;
}

void Turn::announce_retry(const Failure& fault, unsigned attempt, std::chrono::milliseconds wait) {
  log_->add("model_retry",
            {{"attempt", attempt}, {"wait_ms", wait.count()}, {"error", failure_json(fault)}});
}

// Some harnesses end their turn after an error as if all were well.
void Turn::take_refusal(const Error& error, int status) {
  if (is_stopped() || has_ended_) return;
  if (updates_) updates_->doubt_words(true);
  const Failure failure{
      {Code::model_error, "the request was not passed to the model: " + error.message, error.hint}};
  take_report({.generates = true}, {.status = status, .failure = failure});
}

void Turn::take_report(const ModelRequest& request, const ModelReport& report) {
  model_requests_.erase(&request);
  changed_.notify();
  if (!request.generates) return;
  const bool is_main = request.is_main;
  json::object event{{"api", customs_of(model().api).name},
                     {"status", report.status},
                     {"attempts", report.attempts},
                     {"main", is_main},
                     {"abandoned", report.is_abandoned},
                     {"calls_tools", report.calls_tools},
                     {"input_tokens", report.usage.input_tokens},
                     {"output_tokens", report.usage.output_tokens},
                     {"estimated", report.usage.estimated},
                     {"duration_ms", report.duration / std::chrono::milliseconds(1)}};
  if (report.failure) event["error"] = failure_json(*report.failure);
  if (!report.failure && report.shortfall && is_main)
    event["error"] = failure_json(*report.shortfall);
  log_->add("model_request", std::move(event));
  check_tokens(0);
  if (log_->is_overfull()) fail_with(agent_->failure(std::string(kFloods)));
  if (!is_main && !report.failure && !report.is_abandoned) side_faults_since_.reset();
  if (!is_main || report.is_abandoned) return;
  if (!report.failure) {
    model_failures_ = 0;
    answer_goes_on_ = report.shortfall && !report.shortfall->retryable;
    if (report.shortfall) return;
    model_has_answered_ = true;
    awaits_tool_result_ = report.calls_tools;
    latest_fault_.reset();
    return faults_.reset();
  }
  latest_fault_ = report.failure;
  if (updates_) updates_->doubt_words(true);
  // A request that is too long is one that a harness can mend, by shortening its history.
  if (report.status == 400 || report.status == 413) return;
  ++model_failures_;
  // No harness would have waited this long for a server that it has never reached.
  const bool is_unreachable = report.status == 0 && !model_has_answered_ && faults_ &&
                              Clock::now() - faults_->since > kRetryPatience * 9 / 10;
  const bool is_hopeless = model().retries ? model_failures_ >= kMostFailuresInRow
                                           : model_failures_ >= kMostRefusalsAtStart &&
                                                 !model_has_answered_ && !report.failure->retryable;
  if (is_hopeless || is_unreachable) fail_with(*report.failure);
}

}  // namespace carrel::turns
