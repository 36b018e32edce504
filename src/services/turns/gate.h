#pragma once

#include <set>

#include "services/tools/catalogue.h"
#include "services/turns/harness/profile.h"
#include "services/turns/request.h"

namespace carrel::turns {

// Within the sandbox.
inline constexpr std::string_view kHarnessPrograms = "/run/carrel/harness";
inline constexpr std::string_view kHarnessState = "/home/user/.carrel/harness";

// The environment's [model], with all that it leaves open filled in.
struct ModelAccess {
  ModelApi api = ModelApi::anthropic;
  std::string url;
  // Those of the environment, its key included. They may hold ${secret:NAME}.
  Templates headers;
  // Those that carry a key from the caller's shell, which are sent as they are.
  Templates callers_headers;
  // Every key that is no stored secret.
  std::vector<std::string> plain_keys;
  std::string name;
  OpenAiProtocol protocol = OpenAiProtocol::chat;
  bool server_tools = false;
  std::optional<unsigned> retries;

  // Those that a profile's `when` can ask for, and that hold.
  std::vector<std::string_view> conditions() const;
};

// All that a turn needs, once nothing stands against it.
struct Plan {
  std::string harness;
  // Null for a command.
  const Profile* profile = nullptr;
  std::vector<std::string> command;
  std::optional<ModelAccess> model;
  // A caller named it, in this turn or in the one whose harness is remembered.
  bool is_model_chosen = false;
  Budget budget;
  Check check;
  // Of the harness and the check.
  std::string directory;
  std::vector<std::string> variables;
};

// From a list of NAME=VALUE.
std::vector<std::string> variable_names(std::span<const std::string> variables);

struct GateFacts {
  const TurnRequest& request;
  // With the conversation's own mounts.
  const Environment& environment;
  bool is_admin = false;
  std::optional<Abilities> abilities;
  // As the gateway decides them for this caller.
  std::span<const tools::MissingTool> missing;
  std::set<std::string> installed;
  // That of the conversation's latest turn, for when nothing else names one.
  std::string last_harness;
  // The model that was asked for with it, if the harness is remembered.
  std::string last_model;
  // For a resume, the event with which its turn began.
  const json::object* opening = nullptr;
  // That of a paused turn whose harness still waits. It has the secrets that were not stored.
  std::optional<Plan> waiting;
};

// The one gate before anything is allocated. What no change to the machine could mend is reported
// first: the request, the provider, the harness, the model's API, the tools, the boundary, and only
// then an install or a key that is lacking.
Result<Plan> pass_gate(const GateFacts& facts);

}  // namespace carrel::turns
