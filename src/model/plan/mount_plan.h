#pragma once

#include "model/environment/accounts.h"
#include "model/plan/machine.h"
#include "model/policy/mounts.h"

namespace carrel {

// The folders that hold what one sandbox has written to its overlays. They start at the local
// provider's folder.
struct OverlayFolders {
  // For review mounts and toolchains. It is a part of the disk, so that snapshots and forks cover
  // it.
  std::string review;
  // For the git folders of rw mounts, which belong with the host's files and not with the disk.
  std::string git;
  // The writes need not survive a power cut.
  bool is_volatile = false;
  CARREL_FIELDS(review, git, is_volatile)

  const std::string& of(const OverlayMount& overlay) const {
    return overlay.is_on_disk() ? review : git;
  }
};

// Has the launcher show the host's latest edits through a running sandbox's overlays, and record
// the host's version of each file that the sandbox has changed. The reply is a Refreshed.
struct RefreshPlan {
  std::string sandbox;
  HostIds ids;
  OverlayFolders folders;
  std::vector<OverlayMount> overlays;
  // The targets of the overlays whose sources have no new edits to show.
  std::vector<std::string> unchanged;
  CARREL_FIELDS(sandbox, ids, folders, overlays, unchanged)
};

struct Refreshed {
  // Empty unless a git folder has writes to carry over, and otherwise changes whenever those do.
  std::string writes;
  // An index or a stale copy is due for ChangesCall::Action::renew_copies.
  bool needs_renewal = false;
  CARREL_FIELDS(writes, needs_renewal)
};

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
  // Those to mount. One whose target is the mount's own takes the place of the source.
  std::vector<OverlayMount> overlays;
  // The paths within the mount that have overlays already, which lifting a guard must not unmount.
  std::vector<std::string> overlaid;
  OverlayFolders folders;
  std::vector<SandboxLink> links;
  // The sandbox's own user, who owns what is mounted.
  Owner user{kUserId, kUserId};
  CARREL_FIELDS(sandbox, ids, source, owner_uid, owner_gid, target, writable, attach, detach_first,
                lifted, openings, guards, keeps_owners, overlays, overlaid, folders, links, user)
};

// Returns the overlays that a running sandbox is to have. It keeps those of `before`, since they
// hold its writes. Returns nullopt if the host has replaced the source of one.
std::optional<std::vector<OverlayMount>> overlays_after(std::span<const OverlayMount> before,
                                                        std::span<const OverlayMount> found);

// Both mounts must have been through located(). `before` is null for a new mount. The caller fills
// in the plan's `sandbox`, `ids` and `folders`.
MountPlan plan_mount(const HostMount* before, const HostMount& wanted, const MountSource& source);

}  // namespace carrel
