#pragma once

#include <functional>
#include <string>

namespace carrel {

// Splits the bytes that go to or come from a terminal into text and whole escape sequences. What is
// unfinished waits for the next call. A sequence that is malformed or very long is dropped, as are
// the C1 controls, so no terminal can read the result in another way.
class TerminalParser {
 public:
  // A `string` is an OSC, a DCS or the like.
  enum class Piece : uint8_t { text, escape, csi, string };
  using Take = std::function<void(Piece, std::string_view)>;

  void feed(std::string_view bytes, const Take& take);

 private:
  enum class State : uint8_t { text, escape, csi, string, string_escape };

  void take_text(std::string_view text, bool is_last, const Take& take);
  void take_in_sequence(char byte, const Take& take);
  void take_in_string(char byte, const Take& take);

  State state_ = State::text;
  std::string held_;
};

}  // namespace carrel
