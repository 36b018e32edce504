#pragma once

#include "model/text/terminal_modes.h"
#include "model/text/terminal_parser.h"

namespace carrel {

// Stands between a sandbox's output and the user's terminal. It drops the queries that the terminal
// would answer with private text, and follows the modes that are set.
class TerminalFilter {
 public:
  // Returns what may go on to the terminal. `without_strings`, if given, gets the same but for OSC
  // and DCS sequences, which drawing the screen again does not need.
  std::string pass(std::string_view bytes, std::string* without_strings = nullptr);
  const TerminalModes& modes() const { return modes_; }

 private:
  TerminalParser parser_;
  TerminalModes modes_;
};

}  // namespace carrel
