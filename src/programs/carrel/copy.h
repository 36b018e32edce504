#pragma once

#include "programs/carrel/commands.h"

namespace carrel::cli {

Result<Job> prepare_copy(const Options& options);

}  // namespace carrel::cli
