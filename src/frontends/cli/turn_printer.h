#pragma once

#include "lib/json/json.h"

namespace carrel::frontends {

// Formats a turn's events as the lines that `carrel run` prints on standard error.
class TurnPrinter {
 public:
  // Returns the lines to print for `event`, which may be none.
  std::string tell(const json::object& event);

 private:
  std::string aside();
  static std::string ending(const json::object& outcome);

  // The agent's text since its last tool call. The final such text is the answer, which goes to
  // standard output instead.
  std::string words_;
  json::value message_;
};

// Escapes control characters other than newlines and tabs, so that a model's text cannot send
// commands to a terminal.
std::string printable_lines(std::string_view text);

}  // namespace carrel::frontends
