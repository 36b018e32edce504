#include "model/conversation/lifetime.h"

namespace carrel {

std::optional<Deadline> next_deadline(const Idleness& idleness, const Lifetime& lifetime,
                                      int64_t now_ms) {
  if (idleness.busy || idleness.state == ConversationState::empty) return std::nullopt;
  const Deadline sleep{Deadline::Step::sleep,
                       idleness.last_active_ms + lifetime.sleep_after.count()};
  const Deadline reset{Deadline::Step::reset,
                       idleness.last_active_ms + lifetime.reset_after.count()};
  const bool sleep_comes_first = sleep.due_ms < reset.due_ms && now_ms < reset.due_ms;
  if (idleness.state == ConversationState::running && sleep_comes_first) return sleep;
  return lifetime.resets() ? std::optional(reset) : std::nullopt;
}

int64_t grace_ms(const Conversation& row, const Deadline& deadline) {
  constexpr int64_t kLongest = std::chrono::milliseconds(std::chrono::days(1)).count();
  if (deadline.step == Deadline::Step::reset)
    return std::min(row.lifetime.reset_after.count(), kLongest);
  if (deadline.step == Deadline::Step::sleep || row.booking->at_end != Booking::AtEnd::remove)
    return 0;
  return std::min(std::max(row.booking->term_ms, deadline.due_ms - row.last_active_ms), kLongest);
}

std::optional<Deadline> next_deadline(const Conversation& row, ConversationState state,
                                      bool is_busy, int64_t now_ms) {
  if (row.booking && row.booking->state == Booking::State::snapshot) return std::nullopt;
  if (row.booking && !row.booking->is_paused())
    return Deadline{Deadline::Step::end_booking, row.booking->end_ms};
  // A paused sandbox keeps its processes for as long as its files.
  const bool is_frozen = row.booking && state == ConversationState::running;
  return next_deadline(
      {is_frozen ? ConversationState::asleep : state, is_busy && !is_frozen, row.last_active_ms},
      row.lifetime, now_ms);
}

}  // namespace carrel
