#include "base/text.h"
#include "conversations/mailbox.h"
#include "turns/model_api.h"
#include "turns/turn.h"

namespace carrel::turns {

// The part of Turn that judges its harness by what that asks of the model.
namespace {

// The gateway has tried each several times already, and some harnesses would go on for minutes.
constexpr unsigned kMostFailuresInRow = 2;
constexpr size_t kMostNamedAbsent = 5;
// What each costs is known only once it has been sent, so this bounds how far a budget can be
// passed.
constexpr size_t kMostRequestsAtOnce = 16;

Task<> acknowledge_as(Conversations* conversations, Authority who, std::string conversation,
                      std::vector<Notice> notices) {
  const Mailbox mailbox{conversations, &who, std::move(conversation)};
  co_await acknowledge(mailbox, std::move(notices));
}

}  // namespace

std::string Turn::placeholder() const {
  return agent_ && charge_.plan.model && !has_ended_ ? agent_->placeholder() : "";
}

void Turn::note_delivery() {
  if (!std::exchange(is_delivered_, true))
    log_->add("tools_delivered", {{"tools", listed_.size()}});
}

// To have fetched them is not enough for the five: a setting in the workspace can still hide them.
Result<> Turn::check_delivery(const ModelRequest& request) {
  const bool has_profile = charge_.plan.profile != nullptr;
  if (is_delivered_ || !request.generates || (has_profile && request.tools.empty())) return {};
  if (!agent_->has_fetched_tools())
    return std::unexpected(agent_->failure("called the model before it had fetched its tools",
                                           Code::tools_not_delivered));
  std::vector<std::string> absent =
      has_profile ? tools_left_out(listed_, request.tools) : std::vector<std::string>();
  if (!absent.empty()) {
    const size_t count = absent.size();
    absent.resize(std::min(count, kMostNamedAbsent));
    return std::unexpected(agent_->failure(
        concat("left ", count,
               " of its tools out of its request to the model: ", join(absent, ", ")),
        Code::tools_not_delivered));
  }
  note_delivery();
  return {};
}

Task<Result<ModelAccess>> Turn::admit(const ModelRequest* request, Cancellation* gone) {
  gone->when_cancelled([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->changed_.notify();
  });
  while ((!client_calls_.empty() || model_requests_.size() >= kMostRequestsAtOnce) &&
         !is_stopped() && !has_ended_ && !gone->cancelled())
    co_await changed_.wait();
  if (is_stopped() || has_ended_ || gone->cancelled())
    co_return fail(Code::forbidden, "the turn has ended");
  ModelAccess access = *charge_.plan.model;
  Result<> allowed = services().tokens.recheck(charge_.who);
  if (allowed) allowed = check_delivery(*request);
  if (allowed && !access.is_callers_key) {
    const Result<std::string> key = services().secrets.expand_header(access.key, "model.key");
    if (key) access.key = *key;
    if (!key) allowed = std::unexpected(key.error());
  }
  if (!allowed) fail_with(allowed.error());
  CARREL_CO_CHECK(allowed);
  // Whatever it asked for would take it past the budget.
  if (request->generates) check_tokens(1);
  if (is_stopped()) co_return fail(Code::budget_exceeded, "the turn's tokens are used up");
  model_requests_[request] = 0;
  co_return access;
}

void Turn::acknowledge_notices(const std::function<bool(const Notice&)>& were_carried) {
  std::vector<Notice> carried;
  std::ranges::copy_if(unacknowledged_, std::back_inserter(carried), were_carried);
  if (carried.empty()) return;
  std::erase_if(unacknowledged_, were_carried);
  services().loop.spawn(
      acknowledge_as(&services().conversations, charge_.who, key().id, std::move(carried)));
}

void Turn::take_acceptance(const ModelRequest& request) {
  // A request for a title may quote the prompt, and tells the agent nothing.
  if (!request.generates || !is_delivered_ ||
      (charge_.plan.profile != nullptr && request.tools.empty()))
    return;
  if (updates_) updates_->doubt_words(false);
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
  const uint64_t most = charge_.plan.budget.tokens;
  uint64_t used = log_->outcome().usage().tokens() - tokens_before_ + more;
  for (const auto& [request, tokens] : model_requests_) used += tokens;
  if (most == 0 || used <= most) return;
  fail_with(
      Error{Code::budget_exceeded, concat("the turn has used up its budget of ", most, " tokens"),
            "the files and the events so far are kept; --max-tokens or budget.tokens allows more"});
}

void Turn::take_report(const ModelRequest& request, const ModelReport& report) {
  model_requests_.erase(&request);
  changed_.notify();
  if (!request.generates) return;
  const bool is_main = charge_.plan.profile == nullptr || !request.tools.empty();
  json::object event{{"api", customs_of(api()).name},
                     {"status", report.status},
                     {"attempts", report.attempts},
                     {"main", is_main},
                     {"abandoned", report.is_abandoned},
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
  if (is_main && report.failure && updates_) updates_->doubt_words(true);
  // A request that is too long is one that a harness can mend, by shortening its history.
  if (!is_main || report.is_abandoned || report.status == 400 || report.status == 413) return;
  model_failures_ = report.failure ? model_failures_ + 1 : 0;
  if (model_failures_ >= kMostFailuresInRow) fail_with(*report.failure);
}

}  // namespace carrel::turns
