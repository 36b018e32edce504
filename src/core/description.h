#pragma once

#include <optional>
#include <string>

#include "core/conversation.h"
#include "core/environment.h"
#include "core/machine.h"

namespace carrel {

// What a provider says about the sandboxes that it makes.
struct SandboxTraits {
  UsrAccess usr = UsrAccess::writable_at_top;
  // False when `user` and `root` are one host id, and so own the same files.
  bool separate_users = false;
};

// All that any door may say about a sandbox. Sentences for models are made from this alone.
struct SandboxFacts {
  std::optional<std::string> conversation;
  ConversationState state = ConversationState::empty;
  int64_t generation = 0;
  Environment environment;
  SandboxTraits traits;
};

std::string describe_lifetime(const SandboxFacts& facts);
std::string describe_boundary(const SandboxFacts& facts);

}  // namespace carrel
