#pragma once

#include <variant>

#include "programs/carrel/commands.h"

namespace carrel::cli {

// One command-line option. A command accepts it if `group` shares a bit with the command's `takes`.
struct Flag {
  unsigned group;
  std::string_view names;
  std::string_view value;
  std::variant<bool Options::*, std::optional<std::string> Options::*,
               std::vector<std::string> Options::*>
      member;
  std::string_view help;

  std::string_view long_name() const { return names.substr(names.rfind(',') + 1); }
};

// The flag --NAME, which must exist.
const Flag& flag_named(std::string_view name);
std::vector<const Flag*> flags_of(const Subcommand& command);
// Returns null if `command` has no flag spelled `word`.
const Flag* find_flag(const Subcommand& command, std::string_view word);

}  // namespace carrel::cli
