#pragma once

#include "programs/carrel/commands.h"

namespace carrel::cli {

Result<Job> prepare_pull(const Options& options);
Result<Job> prepare_build(const Options& options);
Result<Job> prepare_export(const Options& options);

// Returns a job that first pulls or builds the image of the target's environment, if it needs that.
// The CLI does this because it has the caller's logins, files and terminal.
Job with_image(Target target, const Options& options, Job job);

}  // namespace carrel::cli
