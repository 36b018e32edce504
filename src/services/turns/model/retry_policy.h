#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace carrel::turns {

// Decides when the model gateway retries a request. Nothing here does any I/O, or reads a clock.

// Under the five minutes after which most HTTP clients stop waiting for an answer's head.
inline constexpr std::chrono::milliseconds kRetryPatience = std::chrono::minutes(4);

struct RetryFacts {
  // The attempts at this request, including the one that failed.
  unsigned attempts = 1;
  // The environment's model.retries.
  std::optional<unsigned> most_retries;
  // Attempts that deserve only a few retries: the turn does not depend on the request, or the
  // answer was complete but useless.
  unsigned minor_attempts = 0;
  // Since the first of this run of faults, which may have begun with an earlier request.
  std::chrono::milliseconds failing_for{};
  std::chrono::milliseconds asked_wait{};
  // Random jitter from 0 to 1, so that turns which failed together do not retry together.
  double chance = 0;
};
// Returns nullopt if the fault should be passed on to the harness.
std::optional<std::chrono::milliseconds> wait_before_retry(const RetryFacts& facts);

// The wait that a server asks for in these two headers, or else in its error. Zero for none.
std::chrono::milliseconds asked_wait(std::string_view retry_after_ms, std::string_view retry_after,
                                     std::string_view error);

}  // namespace carrel::turns
