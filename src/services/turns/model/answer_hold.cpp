#include "services/turns/model/answer_hold.h"

#include "services/turns/model/retry_policy.h"

namespace carrel::turns {

bool should_hold(const HoldFacts& facts) {
  constexpr size_t kMostHeld = size_t{8} << 20U;
  constexpr auto kUsualHold = std::chrono::seconds(30);
  if (facts.held_bytes >= kMostHeld) return false;
  if (facts.has_error) return true;
  const bool is_early = facts.streaming_for < kUsualHold;
  // A harness may run a call as soon as it has it, and again if that answer then breaks off.
  if (facts.has_call && !facts.is_whole) return is_early || facts.silent_for < kRetryPatience;
  return !facts.is_shown && is_early && (facts.follows_shown_fault || !facts.has_content);
}

}  // namespace carrel::turns
