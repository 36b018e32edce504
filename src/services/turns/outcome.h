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
  // The model did not say, for some request, so its bytes were counted.
  bool estimated = false;

  uint64_t tokens() const { return input_tokens + output_tokens; }
};

struct Failure {
  Error error;
  bool retryable = false;
};

// The one function from a turn's events to its outcome, as they happen and as they are read back.
// It knows nothing but what it is given, and ignores events of other types.
class Outcome {
 public:
  void take(const json::object& event);

  TurnStatus status() const;
  // Why the work did not end well, denials aside.
  std::optional<Failure> failure() const;
  // The same, leaving out the caller's check.
  std::optional<Failure> failure_of_agent() const;
  // A denial is unresolved, and no check has shown that the work was done all the same.
  bool is_blocked() const;
  bool is_checking() const { return is_checking_; }
  uint64_t failed_checks() const { return failed_checks_; }
  // All but the `type` and the `turn`.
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
  // The agent's latest answer asked for a tool, or it has been given more to do since.
  bool awaits_answer_ = false;
  bool is_checking_ = false;
  uint64_t failed_checks_ = 0;
  // The latest, as the outcome shows it.
  std::optional<json::object> check_;
  std::optional<std::string> stop_;
  std::optional<Failure> failure_;
  std::optional<Failure> model_failure_;
};

// For a `failure` or a `model_request` event.
json::object failure_json(const Failure& failure);

}  // namespace carrel::turns
