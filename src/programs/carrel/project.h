#pragma once

#include "programs/carrel/commands.h"

namespace carrel::cli {

// Replaces a leading "~", because the arguments in an MCP client's settings pass through no shell.
std::string expand_home(std::string path);

// Gives the target what --project, --live and --show ask for.
Result<> add_project(const Options& options, Target& target);

// Returns the id of a folder's own conversation if `word` is spelled as a path and names a folder,
// and otherwise `word`.
std::string conversation_named(const std::string& word);

}  // namespace carrel::cli
