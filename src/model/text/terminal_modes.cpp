#include "model/text/terminal_modes.h"

#include <algorithm>

#include "lib/base/text.h"

namespace carrel {
namespace {

// Cursor keys, the kinds of mouse report, focus, bracketed paste, and reports of theme and size.
constexpr auto kModesOffByDefault = std::to_array<uint64_t>(
    {1, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2031, 2048});
// Line wrapping, and the visible cursor.
constexpr auto kModesOnByDefault = std::to_array<uint64_t>({7, 25});
constexpr auto kAlternateScreens = std::to_array<uint64_t>({47, 1047, 1049});
constexpr size_t kDeepestKeyFlags = 16;

bool is_among(std::span<const uint64_t> modes, uint64_t mode) {
  return std::ranges::count(modes, mode) > 0;
}

// Setting the margins moves the cursor.
std::string with_cursor_kept(std::string_view sequence) {
  return concat("\0337", sequence, "\0338");
}

}  // namespace

void TerminalModes::take_private_modes(std::string_view numbers, bool is_set) {
  for (const std::string_view digits : split(numbers, ';')) {
    const uint64_t mode = parse_unsigned(digits).value_or(0);
    if (is_among(kAlternateScreens, mode)) is_alternate_ = is_set;
    changed_.erase(mode);
    if (is_among(is_set ? std::span<const uint64_t>(kModesOffByDefault) : kModesOnByDefault, mode))
      changed_.insert(mode);
  }
}

void TerminalModes::take(std::string_view sequence) {
  if (sequence == "\033c") *this = {};
  if (sequence == "\033=" || sequence == "\033>") has_keypad_ = sequence[1] == '=';
  if (!sequence.starts_with("\033[")) return;
  const char action = sequence.back();
  const std::string_view body = sequence.substr(2, sequence.size() - 3);
  if (action == 'r' && body.find_first_not_of("0123456789;") == std::string_view::npos)
    margins_ = body.empty() ? "" : sequence;
  if (body.empty()) return;
  const std::string_view rest = body.substr(1);
  if (body[0] == '?' && (action == 'h' || action == 'l')) take_private_modes(rest, action == 'h');
  if (action == 'q' && body.ends_with(' ')) cursor_shape_ = sequence;
  if (action == 'm' && body.starts_with(">4")) other_keys_ = sequence;
  if (action != 'u') return;
  const std::optional<uint64_t> number = parse_unsigned(rest.substr(0, rest.find(';')));
  if (body[0] == '<')
    key_flags_.resize(key_flags_.size() - std::min<size_t>(key_flags_.size(), number.value_or(1)));
  if (body[0] == '=' && !key_flags_.empty()) key_flags_.pop_back();
  if ((body[0] == '>' || body[0] == '=') && key_flags_.size() < kDeepestKeyFlags)
    key_flags_.push_back(number.value_or(0));
}

std::string TerminalModes::entering() const {
  std::string text = concat(has_keypad_ ? "\033=" : "", other_keys_, cursor_shape_,
                            margins_.empty() ? "" : with_cursor_kept(margins_));
  for (const uint64_t mode : changed_)
    text += concat("\033[?", mode, is_among(kModesOnByDefault, mode) ? "l" : "h");
  for (const uint64_t flags : key_flags_) text += concat("\033[>", flags, "u");
  return text;
}

std::string TerminalModes::leaving() const {
  std::string text = concat(
      "\033[m", has_keypad_ ? "\033>" : "", other_keys_.empty() ? "" : "\033[>4m",
      cursor_shape_.empty() ? "" : "\033[0 q", margins_.empty() ? "" : with_cursor_kept("\033[r"));
  for (const uint64_t mode : changed_)
    text += concat("\033[?", mode, is_among(kModesOnByDefault, mode) ? "h" : "l");
  if (!key_flags_.empty()) text += concat("\033[<", key_flags_.size(), "u");
  return text + (is_alternate_ ? "\033[?1049l" : "");
}

bool asks_for_private_text(std::string_view sequence) {
  if (sequence.size() < 3) return false;
  const std::string_view body = sequence.substr(2);
  const uint64_t number =
      parse_unsigned(body.substr(0, body.find_first_not_of("0123456789"))).value_or(0);
  if (sequence[1] == '[') return sequence.ends_with('t') && (number == 20 || number == 21);
  // 5522 is kitty's own protocol for the clipboard, and 5113 that for files.
  return sequence[1] == ']' &&
         ((number == 52 && body.contains('?')) || number == 5522 || number == 5113);
}

}  // namespace carrel
