#pragma once

#include <chrono>

namespace carrel::turns {

// Decides when the model gateway buffers a streaming answer instead of passing it to the harness.
// The request can be retried as long as the harness has seen none of the answer.
struct HoldFacts {
  // The harness has had part of this answer.
  bool is_shown = false;
  bool has_content = false;
  bool has_call = false;
  bool has_error = false;
  bool is_whole = false;
  // The harness has had to retry an earlier answer, and may not do so again.
  bool follows_shown_fault = false;
  size_t held_bytes = 0;
  std::chrono::milliseconds streaming_for{};
  // Since the harness sent its request, or last got any bytes.
  std::chrono::milliseconds silent_for{};
};
bool should_hold(const HoldFacts& facts);

}  // namespace carrel::turns
