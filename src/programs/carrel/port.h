#pragma once

#include "programs/carrel/commands.h"

namespace carrel::cli {

Result<Job> prepare_port(const Options& options);

}  // namespace carrel::cli
