#include "model/text/terminal_parser.h"

#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr char kEscape = '\033';
constexpr size_t kLongestSequence = 256;
constexpr size_t kLongestTerminalString = size_t{256} << 10U;

// CAN and SUB.
bool cancels_sequence(char byte) { return byte == '\030' || byte == '\032'; }

bool is_between(char byte, unsigned low, unsigned high) {
  return static_cast<unsigned char>(byte) >= low && static_cast<unsigned char>(byte) <= high;
}

bool is_c1_control(std::string_view text, size_t at) {
  return text[at] == '\xc2' && at + 1 < text.size() && is_between(text[at + 1], 0x80, 0x9f);
}

}  // namespace

void TerminalParser::take_text(std::string_view text, bool is_last, const Take& take) {
  std::string whole = std::exchange(held_, {}).append(text);
  if (const size_t unfinished = is_last ? unfinished_character(whole) : 0; unfinished > 0) {
    held_ = whole.substr(whole.size() - unfinished);
    whole.resize(whole.size() - unfinished);
  }
  whole = to_utf8(whole);
  size_t kept = 0;
  for (size_t at = 0; at < whole.size(); ++at)
    is_c1_control(whole, at) ? void(++at) : void(whole[kept++] = whole[at]);
  whole.resize(kept);
  if (!whole.empty()) take(Piece::text, whole);
}

void TerminalParser::take_in_sequence(char byte, const Take& take) {
  if (byte == kEscape) {
    held_ = kEscape;
    state_ = State::escape;
    return;
  }
  if (is_between(byte, 0, 0x1f) && !cancels_sequence(byte)) return take(Piece::text, {&byte, 1});
  held_ += byte;
  const bool is_first = state_ == State::escape && held_.size() == 2;
  if (is_first && (byte == '[' || std::string_view("]P^_Xk").contains(byte))) {
    state_ = byte == '[' ? State::csi : State::string;
    return;
  }
  const bool goes_on = is_between(byte, 0x20, state_ == State::csi ? 0x3f : 0x2f);
  if (goes_on && held_.size() < kLongestSequence) return;
  if (!goes_on && is_between(byte, 0x30, 0x7e))
    take(state_ == State::csi ? Piece::csi : Piece::escape, held_);
  held_.clear();
  state_ = State::text;
}

void TerminalParser::take_in_string(char byte, const Take& take) {
  if (state_ == State::string_escape && byte != '\\') {
    held_ = kEscape;
    state_ = State::escape;
    return take_in_sequence(byte, take);
  }
  const bool is_ended = state_ == State::string_escape || (byte == '\a' && held_[1] == ']');
  if (is_ended && held_.size() < kLongestTerminalString)
    take(Piece::string, concat(to_utf8(held_), byte == '\a' ? "\a" : "\033\\"));
  if (is_ended || cancels_sequence(byte)) {
    held_.clear();
    state_ = State::text;
  } else if (byte == kEscape) {
    state_ = State::string_escape;
  } else if (held_.back() == '\xc2' && is_between(byte, 0x80, 0x9f)) {
    held_.pop_back();
  } else if (!is_between(byte, 0, 0x1f) && held_.size() < kLongestTerminalString) {
    held_ += byte;
  }
}

void TerminalParser::feed(std::string_view bytes, const Take& take) {
  while (!bytes.empty()) {
    size_t used = 1;
    if (state_ == State::text) {
      used = std::min(bytes.find(kEscape), bytes.size());
      take_text(bytes.substr(0, used), used == bytes.size(), take);
      if (used < bytes.size()) take_in_sequence(bytes[used++], take);
    } else if (state_ == State::escape || state_ == State::csi) {
      take_in_sequence(bytes.front(), take);
    } else {
      take_in_string(bytes.front(), take);
    }
    bytes.remove_prefix(used);
  }
}

}  // namespace carrel
