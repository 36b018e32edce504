#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace carrel {

// The name that a caller gave a conversation. It is data only: never part of a path or a command.
class ConversationId {
 public:
  static Result<ConversationId> parse(std::string_view text);
  const std::string& str() const { return text_; }
  auto operator<=>(const ConversationId&) const = default;

 private:
  explicit ConversationId(std::string_view text) : text_(text) {}
  std::string text_;
};

enum class ConversationState : uint8_t { empty, running, asleep };
std::string_view state_name(ConversationState state);

// What is stored about a conversation.
struct Conversation {
  std::string id;
  std::string environment;
  std::string provider;
  std::string image;
  // The provider's name for the files.
  std::string disk;
  // How many sandboxes it has had.
  int64_t generation = 0;
  int64_t created_ms = 0;
};

}  // namespace carrel
