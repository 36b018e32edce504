#include "lib/base/text.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <numeric>

namespace carrel {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";

struct Character {
  size_t length;
  bool valid;
};

// Follows the table of well-formed byte sequences in chapter 3 of the Unicode standard.
Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {1, true};
  if (lead < 0xC2 || lead > 0xF4) return {1, false};
  const size_t length = 2 + size_t{lead >= 0xE0} + size_t{lead >= 0xF0};
  unsigned low = 0x80;
  unsigned high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF4) high = 0x8F;
  for (size_t i = 1; i < length; ++i) {
    if (i == bytes.size()) return {i, false};
    const auto next = static_cast<unsigned char>(bytes[i]);
    if (next < low || next > high) return {i, false};
    low = 0x80;
    high = 0xBF;
  }
  return {length, true};
}

template <class Visit>
void for_each_character(std::string_view bytes, Visit visit) {
  while (!bytes.empty()) {
    const auto [length, valid] = first_character(bytes);
    visit(bytes.substr(0, length), valid);
    bytes.remove_prefix(length);
  }
}

bool is_control(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character[0]);
  return lead < 0x20 || lead == 0x7F ||
         (lead == 0xC2 && character.size() == 2 && static_cast<unsigned char>(character[1]) < 0xA0);
}

void append_hex(std::string& out, unsigned char byte) {
  out += kHexDigits[byte >> 4U];
  out += kHexDigits[byte & 15U];
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + size_t{letter != to[j - 1]};
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

size_t typing_distance(std::string_view word, std::string_view candidate) {
  const std::string typed = lower_case(word.substr(0, 64));
  // A prefix counts as one edit: "mem" means "memory", although "cpus" takes about as few edits.
  const bool shortened = candidate.starts_with(typed) || typed.starts_with(candidate);
  return shortened ? size_t{candidate != typed} : edit_distance(typed, candidate);
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  bool all_valid = true;
  for_each_character(bytes, [&](std::string_view, bool valid) { all_valid = all_valid && valid; });
  return all_valid;
}

std::string to_utf8(std::string_view bytes) {
  std::string out;
  out.reserve(bytes.size());
  for_each_character(bytes, [&](std::string_view character, bool valid) {
    out += valid ? character : "\xEF\xBF\xBD";
  });
  return out;
}

size_t character_boundary(std::string_view bytes, size_t position) {
  if (position >= bytes.size()) return bytes.size();
  for (size_t back = 0; back < 4 && back <= position; ++back) {
    const auto byte = static_cast<unsigned char>(bytes[position - back]);
    if ((byte & 0xC0U) != 0x80U) return position - back;
  }
  return position;
}

bool has_control_character(std::string_view text) {
  bool found = false;
  for_each_character(text, [&](std::string_view each, bool) { found = found || is_control(each); });
  return found;
}

std::string printable(std::string_view bytes) {
  std::string out;
  for_each_character(bytes, [&](std::string_view character, bool valid) {
    if (valid && !is_control(character)) {
      out += character;
      return;
    }
    for (const char byte : character) {
      out += "\\x";
      append_hex(out, static_cast<unsigned char>(byte));
    }
  });
  return out;
}

std::string quote(std::string_view bytes) {
  constexpr size_t kLongest = 400;
  const size_t kept = character_boundary(bytes, kLongest);
  return concat("'", printable(bytes.substr(0, kept)), kept < bytes.size() ? "…'" : "'");
}

std::string shell_word(std::string_view text) {
  std::string out = "'";
  for (const char letter : text) out += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return out + "'";
}

std::string json_string(std::string_view bytes) {
  std::string out = "\"";
  for (const char letter : to_utf8(bytes)) {
    if (static_cast<unsigned char>(letter) < 0x20) {
      out += "\\u00";
      append_hex(out, static_cast<unsigned char>(letter));
      continue;
    }
    if (letter == '"' || letter == '\\') out += '\\';
    out += letter;
  }
  return out + '"';
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::string first_few(std::span<const std::string> items, size_t most) {
  if (items.size() <= most) return join(items, ", ");
  return concat(join(items.first(most), ", "), " and ", items.size() - most, " more");
}

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = text[at] == '%' && at + 2 < text.size()
                          ? from_hex(lower_case(text.substr(at + 1, 2)))
                          : std::nullopt;
    plain += byte ? byte->front() : text[at];
    if (byte) at += 2;
  }
  return plain;
}

std::string upper_case(std::string text) {
  for (char& letter : text)
    letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return text;
}

std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& letter : out) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return out;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::optional<uint64_t> parse_unsigned(std::string_view digits) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return value;
}

std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with(key)) continue;
    if (auto number = parse_unsigned(trim(line.substr(key.size())))) return number;
  }
  return std::nullopt;
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  return *std::ranges::min_element(candidates, {},
                                   [&](auto each) { return typing_distance(word, each); });
}

std::string suggestion(std::string_view word, std::span<const std::string_view> candidates) {
  const std::string_view best = nearest(word, candidates);
  const size_t letters = word.size() - static_cast<size_t>(std::ranges::count(word, '-'));
  return typing_distance(word, best) <= letters / 2 ? concat("did you mean ", quote(best), "? ")
                                                    : "";
}

std::string stable_hash(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  std::string out;
  for (int i = 0; i < 8; ++i, hash >>= 8U) append_hex(out, static_cast<unsigned char>(hash));
  return out;
}

std::string to_hex(std::string_view bytes) {
  std::string out;
  for (const char byte : bytes) append_hex(out, static_cast<unsigned char>(byte));
  return out;
}

std::optional<std::string> from_hex(std::string_view digits) {
  if (digits.size() % 2 != 0 || digits.find_first_not_of(kHexDigits) != std::string_view::npos)
    return std::nullopt;
  std::string bytes;
  for (size_t at = 0; at < digits.size(); at += 2) {
    bytes +=
        static_cast<char>((kHexDigits.find(digits[at]) << 4U) | kHexDigits.find(digits[at + 1]));
  }
  return bytes;
}

size_t unfinished_character(std::string_view bytes) {
  for (size_t held = 1; held <= std::min<size_t>(3, bytes.size()); ++held) {
    const auto leading_ones = static_cast<size_t>(
        std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - held])));
    if (leading_ones != 1) return leading_ones > held && leading_ones <= 4 ? held : 0;
  }
  return 0;
}

}  // namespace carrel
