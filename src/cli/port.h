#pragma once

#include "cli/commands.h"

namespace carrel::cli {

Result<Job> prepare_port(const Options& options);

}  // namespace carrel::cli
