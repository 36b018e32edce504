#include "model/plan/mount_plan.h"

#include <algorithm>

namespace carrel {

MountPlan plan_mount(const HostMount* before, const HostMount& wanted, const MountSource& source) {
  MountPlan plan{.source = source.path,
                 .owner_uid = source.uid,
                 .owner_gid = source.gid,
                 .target = wanted.target,
                 .writable = wanted.writable,
                 .attach = before == nullptr};
  // A mount cannot become writable in place, so a writable mount is attached on top of it.
  if (before != nullptr && !before->writable && wanted.writable) plan.attach = true;
  const HostMount bare{.guards = {}};
  const HostMount& kept = before == nullptr || plan.attach ? bare : *before;
  for (const std::string& path : wanted.openings) {
    if (std::ranges::count(kept.openings, path) == 0) plan.openings.push_back(path);
  }
  for (const Guard& guard : kept.guards) {
    if (std::ranges::count(wanted.guards, guard) == 0) plan.lifted.push_back(guard);
  }
  for (const Guard& guard : wanted.guards) {
    // A guard with an empty path means that the source itself is the environment's file.
    if (guard.path.empty()) plan.writable = false;
    if (!guard.path.empty() && (guard.hides || wanted.writable || !wanted.openings.empty()))
      plan.guards.push_back(guard);
  }
  // Shorter paths come first, so that no guard's mount is copied along with a later one. Hiding
  // guards come last, so that no other guard covers them.
  std::ranges::sort(plan.guards, {},
                    [](const Guard& guard) { return std::pair(guard.hides, guard.path.size()); });
  return plan;
}

}  // namespace carrel
