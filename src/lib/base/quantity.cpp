#include "lib/base/quantity.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <span>

#include "lib/base/text.h"

namespace carrel {
namespace {

struct Unit {
  std::string_view shown;
  std::string_view spellings;
  uint64_t worth;
};

constexpr auto kSizeUnits = std::to_array<Unit>({
    {"B", "b byte bytes", 1},
    {"KiB", "k kb ki kib", 1ULL << 10U},
    {"MiB", "m mb mi mib", 1ULL << 20U},
    {"GiB", "g gb gi gib", 1ULL << 30U},
    {"TiB", "t tb ti tib", 1ULL << 40U},
});

constexpr auto kTimeUnits = std::to_array<Unit>({
    {"ms", "ms msec millisecond milliseconds", 1},
    {"s", "s sec secs second seconds", 1000},
    {"m", "m min mins minute minutes", 60'000},
    {"h", "h hr hrs hour hours", 3'600'000},
    {"d", "d day days", 86'400'000},
});

constexpr uint64_t kLargestSize = 1ULL << 60U;
constexpr uint64_t kLongestDuration = 3650ULL * 86'400'000;

std::string_view take_while(std::string_view& text, std::string_view letters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(letters));
  text.remove_prefix(taken.size());
  return taken;
}

// Reads one number and its unit from the front of `text`.
std::optional<uint64_t> take_term(std::string_view& text, std::span<const Unit> units,
                                  std::optional<uint64_t> bare_worth, uint64_t largest) {
  constexpr std::string_view kDigits = "0123456789";
  std::string digits(take_while(text, kDigits));
  uint64_t divisor = 1;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    const std::string_view fraction = take_while(text, kDigits);
    if (fraction.empty() || fraction.size() > 9) return std::nullopt;
    digits += fraction;
    for (size_t i = 0; i < fraction.size(); ++i) divisor *= 10;
  }
  const auto number = parse_unsigned(digits);
  take_while(text, " ");
  const std::string_view word = take_while(text, "abcdefghijklmnopqrstuvwxyz");
  take_while(text, " ");
  std::optional<uint64_t> worth = word.empty() ? bare_worth : std::nullopt;
  for (const Unit& unit : units) {
    if (std::ranges::count(split(unit.spellings, ' '), word) > 0) worth = unit.worth;
  }
  if (!number || !worth) return std::nullopt;
  const __uint128_t value = __uint128_t{*number} * *worth / divisor;
  if (value > largest) return std::nullopt;
  return static_cast<uint64_t>(value);
}

// People paste values from documents, where the space before a unit is often a no-break space.
std::string normalised(std::string_view text) {
  std::string out = lower_case(text);
  for (const std::string_view space : {"\xC2\xA0", "\xE2\x80\xAF"}) {
    for (size_t at = out.find(space); at != std::string::npos; at = out.find(space)) {
      out.replace(at, space.size(), " ");
    }
  }
  return std::string(trim(out));
}

std::string format_exactly(uint64_t value, std::span<const Unit> units, std::string_view gap) {
  for (const Unit& unit : units | std::views::reverse) {
    if (value >= unit.worth && value % unit.worth == 0) {
      return concat(value / unit.worth, gap, unit.shown);
    }
  }
  return concat("0", gap, units.front().shown);
}

}  // namespace

Result<uint64_t> parse_size(std::string_view text) {
  const std::string clean = normalised(text);
  std::string_view rest = clean;
  const auto bytes = take_term(rest, kSizeUnits, 1, kLargestSize);
  if (!bytes || !rest.empty()) {
    return fail(Code::invalid_request, concat(quote(text), " is not a size"),
                "write a number and a unit, such as 512MiB, 2G or 1.5 gb");
  }
  return *bytes;
}

Result<std::chrono::milliseconds> parse_duration(std::string_view text) {
  const std::string clean = normalised(text);
  std::string_view rest = clean;
  uint64_t total = 0;
  // A number without a unit means seconds only when it stands alone: the 30 of "1h30" could be
  // minutes.
  std::optional<uint64_t> bare_worth;
  if (clean.find_first_not_of("0123456789.") == std::string::npos) bare_worth = 1000;
  do {
    const auto term = take_term(rest, kTimeUnits, bare_worth, kLongestDuration - total);
    if (!term) {
      return fail(Code::invalid_request, concat(quote(text), " is not a duration"),
                  "write a number and a unit (ms, s, m, h, d), such as 30s or 1h30m, up to 3650d");
    }
    total += *term;
  } while (!rest.empty());
  if (total == 0) {
    return fail(Code::invalid_request, concat(quote(text), " is shorter than a millisecond"),
                "give at least 1ms, or leave the setting out");
  }
  return std::chrono::milliseconds(total);
}

std::string format_size(uint64_t bytes) { return format_exactly(bytes, kSizeUnits, " "); }

std::string format_duration(std::chrono::milliseconds duration) {
  return format_exactly(static_cast<uint64_t>(duration.count()), kTimeUnits, "");
}

std::string approximate_size(uint64_t bytes) {
  if (bytes < 1024) return concat(bytes, "B");
  size_t unit = 0;
  for (; bytes >= uint64_t{1024} * 1024 && unit < 3; ++unit) bytes /= 1024;
  return concat(bytes / 1024, ".", bytes % 1024 * 10 / 1024,
                std::string_view("KMGT").substr(unit, 1), "iB");
}

}  // namespace carrel
