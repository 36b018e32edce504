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
  return idleness.state == ConversationState::running && sleep_comes_first ? sleep : reset;
}

}  // namespace carrel
