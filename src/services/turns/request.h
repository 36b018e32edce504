#pragma once

#include "lib/json/arguments.h"
#include "model/environment/environment.h"

namespace carrel::turns {

inline constexpr size_t kLongestPrompt = size_t{1} << 20U;

// A caller's request, from any frontend, to start a turn or resume a paused one.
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
  // These override the environment's settings.
  std::string harness;
  std::string model;
  uint64_t timeout_ms = 0;
  uint64_t max_tokens = 0;
  std::optional<std::string> check;
  std::optional<uint64_t> check_retries;
  // The caller can answer client tools.
  bool can_pause = true;
  bool is_conversation_made_up = false;
  // The standard key and URL variables of model APIs, from the caller's shell.
  Variables caller_variables;
};

// The fields of the request that `carrel activate` and its HTTP route take.
Parameters activation_fields();
// The fields of the HTTP route that takes a client tool's result.
Parameters result_fields();
// Adds `fields` to what the flags or the URL path have set in `request`, and refuses
// contradictions.
Result<> take_fields(const Arguments& fields, TurnRequest& request);
// Runs every check that needs only the request.
Result<> check_request(const TurnRequest& request);

}  // namespace carrel::turns
