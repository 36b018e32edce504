#pragma once

#include "programs/carrel/commands.h"

namespace carrel::cli {

Result<Job> prepare_backup(const Options& options);
Result<Job> prepare_restore(const Options& options);

}  // namespace carrel::cli
