#include "model/conversation/turn_status.h"

#include <array>
#include <utility>

#include "lib/base/text.h"

namespace carrel {

std::string_view turn_status_name(TurnStatus status) {
  constexpr std::array kNames{"running",   "completed",         "blocked",      "paused",
                              "cancelled", "retryable_failure", "fatal_failure"};
  return kNames.at(std::to_underlying(status));
}

TurnStatus parse_turn_status(std::string_view name) {
  auto status = TurnStatus::running;
  while (status != TurnStatus::fatal_failure && turn_status_name(status) != name)
    status = static_cast<TurnStatus>(std::to_underlying(status) + 1);
  return status;
}

bool is_worth_another_turn(Code code) {
  return is_retryable(code) || code == Code::timed_out || code == Code::sandbox_lost;
}

int activate_status(TurnStatus status) {
  constexpr std::array kStatuses{4, 0, 3, 5, kTurnInterrupted, 4, 2};
  return kStatuses.at(std::to_underlying(status));
}

int run_status(TurnStatus status) {
  if (status == TurnStatus::cancelled) return kTurnInterrupted;
  return status == TurnStatus::completed ? 0 : 1;
}

std::string unstarted_outcome_json(const Error& error) {
  const TurnStatus status =
      is_retryable(error.code) ? TurnStatus::retryable_failure : TurnStatus::fatal_failure;
  return concat(
      R"({"type":"outcome","turn":null,"status":")", turn_status_name(status), R"(","reason":")",
      code_name(error.code),
      R"(","text":"","denials":[],"unlisted_denials":0,"denials_observed":true,"check":null,"changes":null,)"
      R"("missing_tools":[],"pending":[],"notices":[],)"
      R"("usage":{"input_tokens":0,"output_tokens":0,"requests":0,"estimated":false},)",
      std::string_view(error_json(error)).substr(1));
}

}  // namespace carrel
