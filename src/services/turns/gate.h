#pragma once

#include <set>

#include "model/environment/sandbox_paths.h"
#include "services/tools/catalogue.h"
#include "services/turns/harness/profile.h"
#include "services/turns/request.h"

namespace carrel::turns {

// The environment's [model] settings, with defaults and the caller's values filled in.
struct ModelAccess {
  ModelApi api = ModelApi::anthropic;
  std::string url;
  // The environment's headers, including its key. They may hold ${secret:NAME}.
  Templates headers;
  // Headers with a key from the caller's shell. They are sent without expanding secrets.
  Templates callers_headers;
  // Every key that is not a stored secret.
  std::vector<std::string> plain_keys;
  std::string name;
  OpenAiProtocol protocol = OpenAiProtocol::chat;
  bool server_tools = false;
  std::optional<unsigned> retries;

  // The key is the token of the user's subscription.
  bool is_subscription = false;

  // The conditions that hold for this model, for a profile's `when` entries to test.
  std::vector<std::string_view> conditions() const;
};

// The settings of a turn that has passed the gate.
struct Plan {
  std::string harness;
  // Null if the harness is a custom command.
  const Profile* profile = nullptr;
  std::vector<std::string> command;
  std::optional<ModelAccess> model;
  // A caller named the model, in this turn or in the earlier turn whose harness is reused.
  bool is_model_chosen = false;
  Budget budget;
  Check check;
  // The working directory and variables of the harness and the check.
  std::string directory;
  std::vector<std::string> variables;
  // The harness runs its own interface, and not a turn.
  bool is_on_terminal = false;

  // The model's, and `terminal`.
  std::vector<std::string_view> conditions() const;
};

// The names in a list of NAME=VALUE.
std::vector<std::string> variable_names(std::span<const std::string> variables);

// The user's sign-in to a harness's own vendor. It is used only if there is no key.
struct Subscription {
  std::string token;
  // Empty if requests go where those with a key would.
  std::string url;
  Templates headers;
};

struct GateFacts {
  const TurnRequest& request;
  // Includes the conversation's own mounts.
  const Environment& environment;
  bool is_admin = false;
  std::optional<Abilities> abilities;
  // The tools that the gateway finds missing for this caller.
  std::vector<tools::MissingTool> missing;
  std::set<std::string> installed;
  // The harness of the conversation's latest turn, used when nothing else names one.
  std::string last_harness;
  // The model that the latest turn asked for, if its harness is reused.
  std::string last_model;
  // For a resume, the event with which its turn began.
  const json::object* opening = nullptr;
  // The plan of a paused turn whose harness is still waiting. It has the secrets that were not
  // stored.
  std::optional<Plan> waiting;
  // Where the request starts, as an absolute path.
  std::string directory{kWorkspace};
  bool is_on_terminal = false;
  std::optional<Subscription> subscription;
};

// Fills in what follows from the request, the sandbox and the caller. The result refers to
// `request` and `sandbox`.
GateFacts gate_facts_for(const TurnRequest& request, const SandboxFacts& sandbox,
                         const Authority& who, bool can_pause);

// Validates a turn before anything is allocated. Problems that no change to the machine could fix
// are reported first: the request, the provider, the harness, the model's API, the tools and the
// boundary. A missing install or key comes last.
Result<Plan> pass_gate(const GateFacts& facts);

}  // namespace carrel::turns
