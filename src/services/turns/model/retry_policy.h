#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace carrel::turns {

// When the model gateway sends a request again. Nothing here does any I/O, or reads a clock.

// Under the five minutes after which most HTTP clients stop waiting for an answer's head.
inline constexpr std::chrono::milliseconds kRetryPatience = std::chrono::minutes(4);

struct RetryFacts {
  // Of this request, the failed one included.
  unsigned attempts = 1;
  // The environment's model.retries.
  std::optional<unsigned> most_retries;
  // Those of which only a few are worth making: the turn does not depend on the request, or the
  // answer came whole and was of no use.
  unsigned minor_attempts = 0;
  // Since the first of this run of faults, which may have begun with an earlier request.
  std::chrono::milliseconds failing_for{};
  std::chrono::milliseconds asked_wait{};
  // From 0 to 1, so that turns which failed together do not come back together.
  double chance = 0;
};
// Nothing if the fault is to be passed on to the harness.
std::optional<std::chrono::milliseconds> wait_before_retry(const RetryFacts& facts);

// The wait that a server asks for in these two headers, or else in its error. Zero for none.
std::chrono::milliseconds asked_wait(std::string_view retry_after_ms, std::string_view retry_after,
                                     std::string_view error);

}  // namespace carrel::turns
