#pragma once

#include <set>

#include "lib/json/json.h"
#include "model/conversation/turn_status.h"
#include "model/policy/denial.h"

namespace carrel::turns {

struct Usage {
  uint64_t input_tokens = 0;
  uint64_t output_tokens = 0;
  uint64_t requests = 0;
  // For some request the model reported no usage, so tokens were estimated from bytes.
  bool estimated = false;

  uint64_t tokens() const { return input_tokens + output_tokens; }
};

struct Failure {
  Error error;
  bool retryable = false;
};

// Computes a turn's outcome from its events, both live and when they are read back from the
// database. It depends on nothing but the events, and ignores types that it does not know.
class Outcome {
 public:
  void take(const json::object& event);

  TurnStatus status() const;
  // Why the turn failed, not counting denials.
  std::optional<Failure> failure() const;
  // Like failure(), but ignores the caller's check.
  std::optional<Failure> failure_of_agent() const;
  // A denial is unresolved, and no check has shown that the work was done all the same.
  bool is_blocked() const;
  bool is_checking() const { return is_checking_; }
  uint64_t failed_checks() const { return failed_checks_; }
  // The members of the `outcome` event, except `type` and `turn`.
  json::object members() const;

  const Denials& denials() const { return denials_; }
  const Usage& usage() const { return usage_; }

  bool is_pending(std::string_view call) const;
  bool was_answered(const std::string& call) const { return answered_.contains(call); }
  bool has_pending() const { return !pending_.empty(); }

 private:
  void take_model_request(const json::object& event);
  void take_text(const json::object& event);
  void take_check(const json::object& event);
  void take_resume(const json::object& event);
  std::optional<Failure> failure_of_stop() const;

  Denials denials_;
  Usage usage_;
  json::array missing_;
  json::array notices_;
  json::array pending_;
  std::set<std::string> answered_;
  std::string text_;
  json::value message_;
  // Set once the agent has been asked what stayed blocked.
  std::optional<std::string> account_;
  bool delivered_ = false;
  bool cancelled_ = false;
  // The harness hung up on its latest request to the model.
  bool gave_up_ = false;
  // The model's latest answer called a tool, or the agent has been prompted again since.
  bool awaits_answer_ = false;
  bool is_checking_ = false;
  uint64_t failed_checks_ = 0;
  // The latest check's result, as the outcome shows it.
  std::optional<json::object> check_;
  json::value changes_;
  std::optional<std::string> stop_;
  std::optional<Failure> failure_;
  std::optional<Failure> model_failure_;
};

// For a `failure` or a `model_request` event.
json::object failure_json(const Failure& failure);

}  // namespace carrel::turns
