#pragma once

#include "lib/base/fd.h"
#include "model/plan/mount_plan.h"

namespace carrel::launcher {

// raise_guards() mounts over the plan's guarded paths that exist beneath `top`, and lift_guards()
// undoes that for the plan's lifted paths. Each folder and symlink on the way to a guarded path
// also becomes a mount point, so that it cannot be renamed.
Result<> raise_guards(const Fd& top, const MountPlan& plan);
Result<> lift_guards(const Fd& top, const MountPlan& plan);

// Mounts `tree` at `path` beneath `top`, and keeps the folders on the way from being renamed.
Result<> mount_within(const Fd& top, const MountPlan& plan, const std::string& path,
                      const Fd& tree);

}  // namespace carrel::launcher
