#pragma once

#include "lib/json/json.h"

namespace carrel::frontends {

// What `carrel run` says on standard error, as a turn's events come.
class TurnPrinter {
 public:
  // Lines, perhaps none.
  std::string tell(const json::object& event);

 private:
  std::string aside();
  static std::string ending(const json::object& outcome);

  // What the agent has said since its last tool. The last such text is the answer, for standard
  // output.
  std::string words_;
  json::value message_;
};

// For a terminal, which must not take a model's words for commands.
std::string printable_lines(std::string_view text);

}  // namespace carrel::frontends
