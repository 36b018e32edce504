#pragma once

#include <map>

#include "lib/base/fd.h"
#include "model/plan/mount_plan.h"

namespace carrel::launcher {

// Changes the mounts of sandboxes that run already, which is what lets one pool serve them all.
// Each change is made by a process of its own, so a source that hangs holds up nobody else.
class Mounter {
 public:
  // Returns a pipe on which that process reports.
  Result<Fd> start(const MountPlan& plan, pid_t sandbox);
  static Result<> outcome(const Fd& report);

 private:
  // For each owner of a source, a user namespace that shows it as the sandbox's user.
  std::map<std::pair<uint32_t, uint32_t>, Fd> id_maps_;
};

}  // namespace carrel::launcher
