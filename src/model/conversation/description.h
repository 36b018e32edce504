#pragma once

#include <optional>
#include <string>

#include <memory>
#include "model/conversation/conversation.h"
#include "model/environment/environment.h"

namespace carrel {

// All that any frontend may say about a sandbox. Sentences for models are made from this alone.
struct SandboxFacts {
  std::optional<std::string> conversation;
  ConversationState state = ConversationState::empty;
  int64_t generation = 0;
  // Whether the conversation has been made.
  bool exists = false;
  // Its image is the name of the one in use, which may be older than the environment's own.
  Environment environment;
  std::shared_ptr<const Image> image = std::make_shared<Image>();
  // False for a token that lacks the grant.
  bool shell_granted = true;
  // For a harness, whose shell is its own.
  bool for_turn = false;
  // Those that are mounted, or would be. Unset if there is no sandbox and nobody has asked.
  std::optional<ResolvedBundles> bundles;
  std::shared_ptr<const Booking> booking;
  // Where the caller's commands start.
  std::string directory{kWorkspace};
};

std::string describe_lifetime(const SandboxFacts& facts);
std::string describe_boundary(const SandboxFacts& facts);

}  // namespace carrel
