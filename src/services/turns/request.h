#pragma once

#include "lib/json/arguments.h"
#include "model/environment/environment.h"

namespace carrel::turns {

inline constexpr size_t kLongestPrompt = size_t{1} << 20U;

// What a caller asks for, at any frontend: a new turn, or that a paused one go on.
struct TurnRequest {
  struct Resume {
    std::string call;
    json::value result;
    bool is_error = false;
  };

  Target target;
  std::optional<std::string> prompt;
  std::optional<Resume> resume;
  // For this turn only.
  std::string instructions;
  std::string activation_id;
  // These take the place of the environment's.
  std::string harness;
  std::string model;
  uint64_t timeout_ms = 0;
  uint64_t max_tokens = 0;
  std::optional<std::string> check;
  std::optional<uint64_t> check_retries;
  // The caller can answer client tools.
  bool can_pause = true;
  // The usual keys and URLs of model APIs, from the caller's shell.
  Variables caller_variables;
};

// Those of `activate`'s request, and of the route that takes the same.
Parameters activation_fields();
// Those of the route that takes a call's result.
Parameters result_fields();
// Adds to what the flags or the path have said, and refuses what contradicts them.
Result<> take_fields(const Arguments& fields, TurnRequest& request);
// All that can be told from the request alone.
Result<> check_request(const TurnRequest& request);

}  // namespace carrel::turns
