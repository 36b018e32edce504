#pragma once

#include "lib/base/fd.h"
#include "model/plan/mount_plan.h"

namespace carrel::launcher {

// Mounts over the plan's guarded paths that exist beneath `top`, and unmounts the lifted ones. Each
// folder and link on the way to a guarded path becomes a mount point too, which cannot be renamed.
Result<> raise_guards(const Fd& top, const MountPlan& plan);
Result<> lift_guards(const Fd& top, const MountPlan& plan);

}  // namespace carrel::launcher
