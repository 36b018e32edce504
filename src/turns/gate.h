#pragma once

#include <set>

#include "tools/catalogue.h"
#include "turns/profile.h"
#include "turns/request.h"

namespace carrel::turns {

// Within the sandbox.
inline constexpr std::string_view kHarnessPrograms = "/run/carrel/harness";
inline constexpr std::string_view kHarnessState = "/home/user/.carrel/harness";

struct ModelAccess {
  ModelApi api = ModelApi::anthropic;
  std::string url;
  // May hold ${secret:NAME}, unless it is the caller's.
  std::string key;
  bool is_callers_key = false;
  std::string name;
  unsigned retries = 0;
};

// All that a turn needs, once nothing stands against it.
struct Plan {
  std::string harness;
  // Null for a command.
  const Profile* profile = nullptr;
  std::vector<std::string> command;
  std::optional<ModelAccess> model;
  Budget budget;
};

struct GateFacts {
  const TurnRequest& request;
  // With the conversation's own mounts.
  const Environment& environment;
  bool is_admin = false;
  std::optional<Abilities> abilities;
  // As the gateway decides them for this caller.
  std::span<const tools::Absence> missing;
  std::set<std::string> installed;
};

// The one gate before anything is allocated. What no change to the machine could mend is reported
// first: the request, the provider, the harness, the model's API, the tools, the boundary, and only
// then an install or a key that is lacking.
Result<Plan> pass_gate(const GateFacts& facts);

}  // namespace carrel::turns
