#pragma once

#include <set>
#include <string>
#include <vector>

namespace carrel {

// The settings that a program has changed in its terminal, such as mouse reports and how keys are
// encoded. They have to be made again in a terminal that attaches, and undone in one that leaves.
class TerminalModes {
 public:
  // Takes one whole escape sequence.
  void take(std::string_view sequence);

  // Neither sequence moves the cursor. Whoever draws the screen enters the alternate one.
  std::string entering() const;
  std::string leaving() const;

 private:
  void take_private_modes(std::string_view numbers, bool is_set);

  // The DEC private modes that differ from their defaults.
  std::set<uint64_t> changed_;
  bool is_alternate_ = false;
  bool has_keypad_ = false;
  // The stack of kitty's keyboard protocol.
  std::vector<uint64_t> key_flags_;
  // These hold the sequences that set them.
  std::string other_keys_;
  std::string margins_;
  std::string cursor_shape_;
};

// Whether a terminal would answer the sequence with the user's clipboard or a window's title.
bool asks_for_private_text(std::string_view sequence);

}  // namespace carrel
