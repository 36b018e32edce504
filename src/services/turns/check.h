#pragma once

#include "services/turns/turn_context.h"

namespace carrel::turns {

// Fails if the turn's directory cannot be entered. The harness would fail there too, but with an
// error that looks retryable.
Task<Result<>> check_directory(TurnContext* turn);

// Runs the caller's check command once, and records the result. If the check fails and a retry is
// left, returns the prompt that reports the failure to the agent.
Task<Result<std::optional<std::string>>> run_check(TurnContext* turn);

}  // namespace carrel::turns
