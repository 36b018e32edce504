#pragma once

#include <map>

#include "lib/base/fd.h"
#include "model/plan/mount_plan.h"
#include "model/plan/plan.h"

namespace carrel::launcher {

// Changes the mounts of running sandboxes, so that a pooled sandbox can be given any mounts. Each
// change runs in its own process, so a source that hangs delays nothing else.
class Mounter {
 public:
  // Starts the change, and returns a pipe. Pass the pipe to outcome() once it is readable.
  Result<Fd> start(const MountPlan& plan, pid_t sandbox);
  static Result<Fd> start(const RefreshPlan& plan, pid_t sandbox);
  static Result<Fd> start(const ViewPlan& plan, pid_t sandbox);
  static Result<std::string> outcome(const Fd& report);

 private:
  // For each source owner's uid and gid, a user namespace that maps that owner to the sandbox's
  // user.
  std::map<std::array<uint32_t, 4>, Fd> id_maps_;
};

}  // namespace carrel::launcher
