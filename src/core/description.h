#pragma once

#include <optional>
#include <string>

#include "core/conversation.h"
#include "core/environment.h"

namespace carrel {

// All that any door may say about a sandbox. Sentences for models are made from this alone.
struct SandboxFacts {
  std::optional<std::string> conversation;
  ConversationState state = ConversationState::empty;
  int64_t generation = 0;
  Environment environment;
};

std::string describe_lifetime(const SandboxFacts& facts);
std::string describe_boundary(const SandboxFacts& facts);

}  // namespace carrel
