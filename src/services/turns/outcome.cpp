#include "services/turns/outcome.h"

#include <algorithm>

#include "events/denial_events.h"
#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::turns {
namespace {

json::object picked(const json::object& event, std::initializer_list<std::string_view> keys) {
  json::object part;
  for (const std::string_view key : keys) part[key] = event.contains(key) ? event.at(key) : nullptr;
  return part;
}

std::optional<Failure> failure_in(const json::object& event) {
  const json::object* error = object_at(&event, "error");
  if (error == nullptr) return std::nullopt;
  return Failure{{parse_code(text_at(error, "code")).value_or(Code::harness_failed),
                  text_at(error, "message"), text_at(error, "hint")},
                 flag_at(error, "retryable")};
}

Failure failure_for(Code code, std::string message, std::string hint) {
  return {{code, std::move(message), std::move(hint)}, is_retryable(code)};
}

}  // namespace

json::object failure_json(const Failure& failure) {
  return {{"code", code_name(failure.error.code)},
          {"message", to_utf8(failure.error.message)},
          {"hint", to_utf8(failure.error.hint)},
          {"retryable", failure.retryable}};
}

void Outcome::take(const json::object& event) {
  const std::string type = text_at(&event, "type");
  if (type == "text") return take_text(event);
  if (type == "model_request") return take_model_request(event);
  if (type == "resume") return take_resume(event);
  if (type == "check") return take_check(event);
  if (type == "check_started") is_checking_ = true;
  if (type == "missing_tool") missing_.push_back(picked(event, {"name", "reason"}));
  if (type == "notice") notices_.push_back(picked(event, {"id", "reason", "audience", "text"}));
  if (type == "pause") pending_.push_back(picked(event, {"call", "tool", "arguments"}));
  if (type == "denials_unobserved") denials_.unobserved = true;
  if (type == "changes") changes_ = event.at("changes");
  if (type == "tools_delivered") delivered_ = true;
  if (type == "stop") stop_ = text_at(&event, "reason");
  if (type == "account") account_.emplace();
  if (type == "cancel") cancelled_ = true;
  if (type == "failure" && !failure_) failure_ = failure_in(event);
  if (type == "failure" || type == "cancel") pending_.clear();
  fold_denial_event(denials_, type, event);
}

void Outcome::take_model_request(const json::object& event) {
  usage_.input_tokens += count_at(&event, "input_tokens");
  usage_.output_tokens += count_at(&event, "output_tokens");
  // A request with zero attempts was refused by the gateway, and is not counted.
  if (!event.contains("attempts") || event.at("attempts") != 0) ++usage_.requests;
  usage_.estimated = usage_.estimated || flag_at(&event, "estimated");
  // A side request (a title or a summary) that succeeds does not clear a main request's failure. A
  // side request that fails counts only if the agent's next answer never comes, as when its history
  // could not be compacted.
  const std::optional<Failure> failed = failure_in(event);
  const bool is_main = flag_at(&event, "main");
  if (!flag_at(&event, "abandoned") && (is_main || (failed && (!delivered_ || awaits_answer_))))
    model_failure_ = failed;
  if (is_main && !stop_) gave_up_ = flag_at(&event, "abandoned");
  if (is_main) awaits_answer_ = flag_at(&event, "calls_tools");
}

void Outcome::take_check(const json::object& event) {
  is_checking_ = false;
  check_ = picked(event, {"exit_code", "output"});
  if (check_->at("exit_code") != 0) ++failed_checks_;
  if (!flag_at(&event, "retried")) return;
  stop_.reset();
  awaits_answer_ = true;
}

void Outcome::take_text(const json::object& event) {
  std::string& text = account_ ? *account_ : text_;
  const json::value message = event.contains("message") ? event.at("message") : nullptr;
  if (std::exchange(message_, message) != message) text.clear();
  text += text_at(&event, "text");
}

void Outcome::take_resume(const json::object& event) {
  const std::string call = text_at(&event, "call");
  answered_.insert(call);
  pending_.erase(std::remove_if(pending_.begin(), pending_.end(),
                                [&](const json::value& each) {
                                  return text_at(each.if_object(), "call") == call;
                                }),
                 pending_.end());
  if (flag_at(&event, "live")) return;
  // A new harness process continues the turn, so forget what the previous process achieved or
  // failed at.
  delivered_ = false;
  missing_.clear();
  stop_.reset();
  failure_.reset();
  model_failure_.reset();
  gave_up_ = awaits_answer_ = is_checking_ = false;
}

bool Outcome::is_pending(std::string_view call) const {
  return std::ranges::any_of(
      pending_, [&](const json::value& each) { return text_at(each.if_object(), "call") == call; });
}

std::optional<Failure> Outcome::failure_of_stop() const {
  if (model_failure_) return model_failure_;
  if (stop_ == "refusal")
    return failure_for(Code::model_refused, "the model refused to go on", "change the request");
  if (stop_ == "max_tokens" || stop_ == "max_turn_requests")
    return failure_for(Code::budget_exceeded,
                       concat("the harness stopped at a limit of its own: ", *stop_),
                       "give the agent less to do at once");
  if (stop_ != "end_turn")
    return failure_for(Code::harness_failed,
                       concat("the harness stopped for the reason ", quote(*stop_)), "try again");
  if (!delivered_)
    return failure_for(Code::tools_not_delivered,
                       "the harness ended the turn without having taken up its tools",
                       "it must start the MCP server that it is given, and list its tools");
  if (gave_up_)
    return Failure{{Code::model_error,
                    "the harness ended the turn without the model's last answer, for which it had "
                    "stopped waiting",
                    "try again"},
                   true};
  return std::nullopt;
}

std::optional<Failure> Outcome::failure_of_agent() const {
  // A harness that reports the model's error has not failed itself.
  if (failure_)
    return failure_->error.code == Code::harness_failed && model_failure_ ? model_failure_
                                                                          : failure_;
  return stop_ ? failure_of_stop() : std::nullopt;
}

std::optional<Failure> Outcome::failure() const {
  std::optional<Failure> failed = failure_of_agent();
  if (failed || !stop_ || !check_ || check_->at("exit_code") == 0) return failed;
  return failure_for(Code::check_failed,
                     concat("the check ended with status ", json_text(check_->at("exit_code"))),
                     failed_checks_ > 1
                         ? "the agent has had its retries; its changes are kept for another turn"
                         : "--check-retries N gives its output back to the agent");
}

// An approval that comes after the agent has given up does not unblock the turn, because the work
// is still not done.
bool Outcome::is_blocked() const {
  const bool has_passed = check_ && check_->at("exit_code") == 0;
  return !has_passed && (denials_.blocks() || account_);
}

TurnStatus Outcome::status() const {
  if (cancelled_) return TurnStatus::cancelled;
  if (!pending_.empty()) return TurnStatus::paused;
  if ((!stop_ || is_checking_) && !failure_) return TurnStatus::running;
  // Blocked takes precedence over a failure, because a retry would meet the same denial.
  if (is_blocked()) return TurnStatus::blocked;
  const std::optional<Failure> failed = failure();
  if (!failed) return TurnStatus::completed;
  return failed->retryable ? TurnStatus::retryable_failure : TurnStatus::fatal_failure;
}

json::object Outcome::members() const {
  const TurnStatus now = status();
  const std::optional<Failure> failed = now == TurnStatus::cancelled ? std::nullopt : failure();
  json::value reason;
  if (failed) reason = code_name(failed->error.code);
  if (now == TurnStatus::blocked) reason = "permission_required";
  std::string text(trim(text_));
  if (const std::string_view account = account_ ? trim(*account_) : "";
      !account.empty() && account != text)
    text += concat(text.empty() ? "" : "\n\n", account);
  return {{"status", turn_status_name(now)},
          {"reason", std::move(reason)},
          {"text", text},
          {"denials", denials_json(denials_)},
          {"unlisted_denials", denials_.unlisted},
          {"denials_observed", !denials_.unobserved},
          {"check", check_ ? json::value(*check_) : json::value()},
          {"changes", changes_},
          {"missing_tools", missing_},
          {"pending", pending_},
          {"notices", notices_},
          {"usage", json::object{{"input_tokens", usage_.input_tokens},
                                 {"output_tokens", usage_.output_tokens},
                                 {"requests", usage_.requests},
                                 {"estimated", usage_.estimated}}},
          {"error", failed ? json::value(failure_json(*failed)) : json::value()}};
}

}  // namespace carrel::turns
