#pragma once

#include <optional>
#include <string>

#include <memory>
#include "model/conversation/conversation.h"
#include "model/environment/environment.h"

namespace carrel {

// Everything that a frontend may report about a sandbox. Descriptions for models are built from
// these facts alone.
struct SandboxFacts {
  std::optional<std::string> conversation;
  ConversationState state = ConversationState::empty;
  int64_t generation = 0;
  // Whether the conversation has been created.
  bool exists = false;
  // `environment.image` names the image in use, which may be older than the one that the
  // environment names now.
  Environment environment;
  std::shared_ptr<const Image> image = std::make_shared<Image>();
  // False if the caller's token lacks the `shell` grant.
  bool shell_granted = true;
  // True if the description is for a harness, which runs commands with its own shell tool.
  bool for_turn = false;
  // The bundles that are mounted, or that a new sandbox would mount. Unset if there is no sandbox
  // and nobody has asked to resolve them.
  std::optional<ResolvedBundles> bundles;
  std::shared_ptr<const Booking> booking;
  std::string user{"user"};
  // Where the caller's commands start.
  std::string directory{kWorkspace};
};

std::string list_limits(const Limits& limits);
std::string describe_lifetime(const SandboxFacts& facts);
std::string describe_boundary(const SandboxFacts& facts);

}  // namespace carrel
