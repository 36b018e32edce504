#pragma once

#include "lib/base/result.h"

namespace carrel {

// The status of a turn. It also decides the exit status of the commands that run a turn.

enum class TurnStatus : uint8_t {
  running,
  completed,
  blocked,
  paused,
  cancelled,
  retryable_failure,
  fatal_failure
};
std::string_view turn_status_name(TurnStatus status);
TurnStatus parse_turn_status(std::string_view name);
// Whether a turn that failed with `code` may succeed if it is run again.
bool is_worth_another_turn(Code code);

inline constexpr int kTurnRefused = 2;
inline constexpr int kTurnInterrupted = 130;
int activate_status(TurnStatus status);
int run_status(TurnStatus status);

// Returns the JSON outcome of a request that was refused or that lost its daemon. The JSON is built
// as a string because the CLI links no JSON library.
std::string unstarted_outcome_json(const Error& error);

}  // namespace carrel
