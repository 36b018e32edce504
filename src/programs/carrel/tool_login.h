#pragma once

#include "programs/carrel/commands.h"

namespace carrel::cli {

// For `carrel tools login KEY` and `carrel tools logout KEY`.
Result<Job> prepare_tool_login(const Options& options, Target target);

}  // namespace carrel::cli
