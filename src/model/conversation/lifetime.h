#pragma once

#include <cstdint>
#include <optional>

#include "model/conversation/conversation.h"
#include "model/environment/environment.h"

namespace carrel {

struct Idleness {
  ConversationState state = ConversationState::empty;
  // A call is running, or a terminal is open.
  bool busy = false;
  int64_t last_active_ms = 0;
};

struct Deadline {
  enum class Step : uint8_t { sleep, reset, end_booking };
  Step step = Step::sleep;
  int64_t due_ms = 0;
  bool operator==(const Deadline&) const = default;
};

// What the reaper must do next, and when. A deadline at or before `now_ms` is to be acted on.
std::optional<Deadline> next_deadline(const Idleness& idleness, const Lifetime& lifetime,
                                      int64_t now_ms);

// How much longer files are kept if their deadline passed while nobody could act: the length of the
// deadline itself, up to a day. Zero for a step that deletes nothing.
int64_t grace_ms(const Conversation& row, const Deadline& deadline);

// The next deadline of a stored conversation, whose booking, if it has one, overrides idleness.
std::optional<Deadline> next_deadline(const Conversation& row, ConversationState state,
                                      bool is_busy, int64_t now_ms);

}  // namespace carrel
