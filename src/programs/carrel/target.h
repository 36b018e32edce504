#pragma once

#include "programs/carrel/commands.h"

namespace carrel::cli {

// Reads the environment file, if one is named. The daemon checks its content.
Result<Target> choose_target(const Options& options, std::optional<std::string> conversation);

Result<EnvironmentFile> read_environment_file(const std::string& given);

}  // namespace carrel::cli
