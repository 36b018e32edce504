#pragma once

#include "model/plan/machine.h"
#include "model/policy/mounts.h"

namespace carrel {

// What the launcher does to bring one mount of a running sandbox from one state to the next.
struct MountPlan {
  std::string sandbox;
  HostIds ids;
  // A host path with symbolic links resolved.
  std::string source;
  uint32_t owner_uid = 0;
  uint32_t owner_gid = 0;
  std::string target;
  bool writable = false;
  // If false, the mount is already attached, and only its guards and openings change.
  bool attach = false;
  // Detach the existing mount first, because the host has replaced its source.
  bool detach_first = false;
  std::vector<Guard> lifted;
  std::vector<std::string> openings;
  // Guards that are already in place are left as they are.
  std::vector<Guard> guards;
  // The source's files already have the sandbox's ids, so the mount needs no id mapping.
  bool keeps_owners = false;
  CARREL_FIELDS(sandbox, ids, source, owner_uid, owner_gid, target, writable, attach, detach_first,
                lifted, openings, guards, keeps_owners)
};

// Both mounts must have been through located(). `before` is null for a new mount. The caller fills
// in the plan's `sandbox` and `ids`.
MountPlan plan_mount(const HostMount* before, const HostMount& wanted, const MountSource& source);

}  // namespace carrel
