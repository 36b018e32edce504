#pragma once

#include "model/plan/machine.h"
#include "model/policy/mounts.h"

namespace carrel {

// What the launcher does to bring one mount of a running sandbox from one state to the next.
struct MountPlan {
  std::string sandbox;
  HostIds ids;
  // Without links.
  std::string source;
  uint32_t owner_uid = 0;
  uint32_t owner_gid = 0;
  std::string target;
  bool writable = false;
  // Otherwise the mount is there, and only what is within it changes.
  bool attach = false;
  // The one that is there is of a source that the host has replaced.
  bool detach_first = false;
  std::vector<Guard> lifted;
  std::vector<std::string> openings;
  // Those that hold already are left as they are.
  std::vector<Guard> guards;
  // Its files have the sandbox's ids already.
  bool keeps_owners = false;
  CARREL_FIELDS(sandbox, ids, source, owner_uid, owner_gid, target, writable, attach, detach_first,
                lifted, openings, guards, keeps_owners)
};

// Both mounts are located. `before` is null for a new one. The sandbox and its ids are left out.
MountPlan plan_mount(const HostMount* before, const HostMount& wanted, const MountSource& source);

}  // namespace carrel
