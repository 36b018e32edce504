#pragma once

#include "services/turns/turn_context.h"

namespace carrel::turns {

// Fails if the turn's directory cannot be entered. The harness would fail there too, but as if
// another try could help.
Task<Result<>> check_directory(TurnContext* turn);

// Runs the caller's own test of success once, and records the result. Returns the prompt that gives
// a failure back to the agent, if the agent has a retry left.
Task<Result<std::optional<std::string>>> run_check(TurnContext* turn);

}  // namespace carrel::turns
