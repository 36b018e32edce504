#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace carrel {

// Joins text and numbers. Stands in for fmt, which the static programs do not link.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string out;
  const auto add = [&out]<class T>(const T& part) {
    if constexpr (std::integral<T>) {
      out += std::to_string(part);
    } else {
      out += part;
    }
  };
  (add(parts), ...);
  return out;
}

bool is_utf8(std::string_view bytes);

// Replaces each maximal invalid sequence with one U+FFFD, as Unicode recommends.
std::string to_utf8(std::string_view bytes);

// The nearest position at or before `position` that does not cut a character in two.
size_t character_boundary(std::string_view bytes, size_t position);

// The length of an incomplete UTF-8 character at the end of `bytes`; zero if there is none.
size_t unfinished_character(std::string_view bytes);
// Looks for C0 and C1 controls, and DEL.
bool has_control_character(std::string_view text);

// Text that is safe on one line of a terminal or a log: controls and bad bytes become \xNN.
std::string printable(std::string_view bytes);

// printable(), in quotes, and shortened if it is very long.
std::string quote(std::string_view bytes);

// Quotes `text` as one word for a POSIX shell.
std::string shell_word(std::string_view text);

std::string json_string(std::string_view bytes);

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::string upper_case(std::string text);
std::string_view without_byte_order_mark(std::string_view text);

// Empty pieces are left out.
std::vector<std::string_view> split(std::string_view text, char separator);

template <class Range>
std::string join(const Range& pieces, std::string_view separator) {
  std::string out;
  bool first = true;
  for (const auto& piece : pieces) {
    if (!std::exchange(first, false)) out += separator;
    out += piece;
  }
  return out;
}

// Such as "a, b and 3 more".
std::string first_few(std::span<const std::string> items, size_t most);

std::optional<uint64_t> parse_unsigned(std::string_view digits);

// The number that follows `key` at the start of a line, as in /proc and cgroup files.
std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key);

// The candidate that is the fewest edits away from `word`. `candidates` must not be empty.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

// Returns "did you mean 'x'? ", or an empty string if no candidate is close enough to be a typo.
std::string suggestion(std::string_view word, std::span<const std::string_view> candidates);

// A hash of sixteen hex digits that is the same in every release. It is not cryptographic: use it
// for naming, never for security.
std::string stable_hash(std::string_view bytes);

// Two digits a byte.
std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view digits);
// A percent sign that starts no escape stays as it is.
std::string percent_decoded(std::string_view text);

}  // namespace carrel
