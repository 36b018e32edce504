#include "model/plan/mount_plan.h"

#include <algorithm>

namespace carrel {

std::optional<std::vector<OverlayMount>> overlays_after(std::span<const OverlayMount> before,
                                                        std::span<const OverlayMount> found) {
  std::vector<OverlayMount> overlays;
  std::ranges::copy_if(before, std::back_inserter(overlays),
                       [](const OverlayMount& each) { return each.inode != 0; });
  for (const OverlayMount& each : found) {
    const auto same = std::ranges::find(overlays, each.target, &OverlayMount::target);
    if (same != overlays.end() &&
        (same->inode != each.inode || (same->is_bind_mount() && each.has_masks)))
      return std::nullopt;
    const auto holds_it = [&](const OverlayMount& other) {
      return is_within(each.target, other.target);
    };
    if (!each.is_stray && std::ranges::none_of(overlays, holds_it)) overlays.push_back(each);
  }
  return overlays;
}

MountPlan plan_mount(const HostMount* before, const HostMount& wanted, const MountSource& source) {
  MountPlan plan{.source = source.path,
                 .owner_uid = source.uid,
                 .owner_gid = source.gid,
                 .target = wanted.target,
                 .writable = wanted.is_writable(),
                 .attach = before == nullptr};
  // A mount cannot become writable in place, so a writable mount is attached on top of it.
  if (before != nullptr && !before->is_writable() && wanted.is_writable()) plan.attach = true;
  const HostMount bare;
  const HostMount& kept = before == nullptr || plan.attach ? bare : *before;
  for (const std::string& path : wanted.openings) {
    if (std::ranges::count(kept.openings, path) == 0) plan.openings.push_back(path);
  }
  for (const OverlayMount& overlay : wanted.overlays) {
    if (overlay.inode != 0 && std::ranges::count(kept.overlays, overlay) == 0)
      plan.overlays.push_back(with_masks(overlay, wanted));
  }
  for (const OverlayMount& overlay : kept.overlays) {
    if (is_within(overlay.target, wanted.target))
      plan.overlaid.push_back(path_within(overlay.target, wanted.target));
  }
  if (plan.attach) plan.links = source.git.links;
  for (const Guard& guard : kept.guards) {
    if (std::ranges::count(wanted.guards, guard) == 0 && !kept.is_masked(guard))
      plan.lifted.push_back(guard);
  }
  for (const Guard& guard : wanted.guards) {
    if (wanted.is_masked(guard)) continue;
    // A guard with an empty path means that the source itself is the environment's file.
    if (guard.path.empty()) plan.writable = false;
    if (!guard.path.empty() && (guard.hides || wanted.is_writable() || !wanted.openings.empty()))
      plan.guards.push_back(guard);
  }
  // Shorter paths come first, so that no guard's mount is copied along with a later one. Hiding
  // guards come last, so that no other guard covers them.
  std::ranges::sort(plan.guards, {},
                    [](const Guard& guard) { return std::pair(guard.hides, guard.path.size()); });
  return plan;
}

}  // namespace carrel
