#pragma once

#include "lib/base/fd.h"
#include "model/plan/plan.h"

namespace carrel::launcher {

// Enters the sandbox's namespaces, so it must run in a child of the launcher.
Result<> change_views(const ViewPlan& plan, const Fd& sandbox);

}  // namespace carrel::launcher
