#include "services/turns/model/retry_policy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "lib/base/text.h"

namespace carrel::turns {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstBackOff{500};
constexpr milliseconds kLongestBackOff = std::chrono::seconds(15);
constexpr unsigned kFewRetries = 3;

// Parses a number at the start of `text`, and removes it.
std::optional<double> take_amount(std::string_view& text) {
  if (text.empty() || text.front() < '0' || text.front() > '9') return std::nullopt;
  double amount = 0;
  const char* end =
      std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed).ptr;
  text.remove_prefix(end - text.data());
  return amount;
}

milliseconds bounded_wait(double count) {
  constexpr double kDay = 86'400'000;
  return milliseconds(static_cast<int64_t>(std::min(count, kDay)));
}

// Parses a duration such as "1.2s", "350ms", "1m30s" or "20 seconds".
milliseconds spelled_wait(std::string_view text) {
  double sum = 0;
  while (const std::optional<double> amount = take_amount(text)) {
    if (text.starts_with(' ')) text.remove_prefix(1);
    const std::string_view unit =
        text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
    sum += *amount * (unit == "ms" || unit.starts_with("milli") ? 1
                      : unit.starts_with('s')                   ? 1000
                      : unit.starts_with('m')                   ? 60'000
                      : unit.starts_with('h')                   ? 3'600'000
                                                                : 0);
    text.remove_prefix(unit.size());
  }
  return bounded_wait(sum);
}

}  // namespace

std::optional<milliseconds> wait_before_retry(const RetryFacts& facts) {
  if (facts.most_retries ? facts.attempts > *facts.most_retries
                         : facts.minor_attempts > kFewRetries)
    return std::nullopt;
  const milliseconds back_off =
      std::min(kFirstBackOff * (1 << std::min(facts.attempts - 1, 10U)), kLongestBackOff);
  const milliseconds wait =
      std::max(bounded_wait(static_cast<double>(back_off.count()) * (1 - (facts.chance / 4))),
               facts.asked_wait);
  const milliseconds spent = facts.most_retries ? milliseconds() : facts.failing_for;
  return spent + wait <= kRetryPatience ? std::optional(wait) : std::nullopt;
}

milliseconds asked_wait(std::string_view retry_after_ms, std::string_view retry_after,
                        std::string_view error) {
  if (const auto count = take_amount(retry_after_ms)) return bounded_wait(*count);
  if (const auto count = take_amount(retry_after)) return bounded_wait(*count * 1000);
  const std::string words = lower_case(error);
  for (const std::string_view lead :
       {"\"retrydelay\"", "try again in ", "retry in ", "retry after "}) {
    const size_t found = words.find(lead);
    if (found == std::string::npos) continue;
    const size_t start = words.find_first_not_of(": \"", found + lead.size());
    if (start != std::string::npos) return spelled_wait(std::string_view(words).substr(start));
  }
  return {};
}

}  // namespace carrel::turns
