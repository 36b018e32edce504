#include "model/policy/zones.h"

#include "lib/base/text.h"
#include "model/plan/machine.h"

namespace carrel {
namespace {

bool would_change(Act act, const Place& place) {
  using enum Place::Holds;
  switch (act) {
    case Act::read:
    case Act::link_to:
      return false;
    case Act::write:
      return place.holds == file;
    case Act::write_or_create:
      return place.holds == file || place.holds == nothing;
    case Act::read_or_create:
    case Act::create:
    case Act::make_folder:
      return place.holds == nothing;
    case Act::change:
    case Act::remove:
    case Act::move_away:
      return place.exists();
    case Act::replace:
      return place.holds != no_parent;
  }
  std::unreachable();
}

// Whether the act would change what the paths beneath the place refer to.
bool would_displace(Act act, const Place& place) {
  // Making a parent folder of a guarded path is allowed, since the folder has other uses. The
  // exception is .git: the guards within it would leave a useless, half-made repository.
  if (act == Act::change || (act == Act::make_folder && !place.path.ends_with("/.git")))
    return false;
  return would_change(act, place) && (act != Act::remove || place.holds != Place::Holds::folder);
}

}  // namespace

std::vector<Zone> zones_of(std::span<const HostMount> mounts) {
  std::vector<Zone> zones;
  for (const HostMount& mount : mounts) {
    if (mount.mode == MountMode::toolchain) continue;
    const auto within = [&](const std::string& path) {
      return plain_path(concat(mount.target, "/", path));
    };
    zones.push_back(
        {.path = mount.target,
         .access = mount.is_writable() ? Access::writable : Access::read_only,
         .is_mount = true,
         .refuses_sockets = mount.refuses_sockets(),
         .refuses_set_id = mount.refuses_set_id,
         .is_overlay = mount.mode == MountMode::review,
         .has_foreign_files = std::ranges::any_of(mount.overlays, &OverlayMount::has_foreign_files),
         .has_hard_links = mount.has_hard_links});
    for (const std::string& path : mount.openings)
      zones.push_back({within(path), Access::writable});
    for (const OverlayMount& overlay : mount.overlays) {
      if (overlay.inode == 0)
        zones.push_back({.path = overlay.target,
                         .access = Access::guarded,
                         .origin = Guard::Origin::git,
                         .awaits_overlay = true});
    }
    for (const Guard& guard : mount.guards) {
      // A hidden zone would have the guest look at every open.
      if (guard.origin == Guard::Origin::socket) continue;
      if (guard.hides || guard.is_fixed() || mount.is_writable() || !mount.openings.empty())
        zones.push_back({.path = within(guard.path),
                         .access = guard.hides ? Access::hidden : Access::guarded,
                         .origin = guard.origin,
                         .is_masked = mount.is_masked(guard)});
    }
  }
  return zones;
}

const Zone* zone_at(std::span<const Zone> zones, std::string_view path) {
  const auto rank = [](const Zone& zone) {
    return std::pair(zone.access == Access::hidden, zone.path.size());
  };
  const Zone* found = nullptr;
  for (const Zone& zone : zones) {
    if (is_within(path, zone.path) && (found == nullptr || rank(zone) >= rank(*found)))
      found = &zone;
  }
  return found;
}

std::optional<Refusal> judge(std::span<const Zone> zones, Act act, const Place& place) {
  const Zone* zone = zone_at(zones, place.path);
  if (act == Act::link_to && zone != nullptr && zone->access != Access::writable && place.exists())
    return Refusal{EXDEV};
  if (zone != nullptr && zone->access == Access::hidden) {
    const bool is_there = place.existing >= zone->path.size();
    const bool is_made_already = place.exists() && (act == Act::create || act == Act::make_folder);
    if (is_made_already || (!is_there && !would_change(act, place))) return std::nullopt;
    return Refusal{EACCES, zone, place.path};
  }
  if (zone != nullptr && zone->access != Access::writable) {
    if (!would_change(act, place)) return std::nullopt;
    return Refusal{EROFS, zone, place.path};
  }
  if (!would_displace(act, place)) return std::nullopt;
  for (const Zone& beneath : zones) {
    if (beneath.path == place.path || !is_within(beneath.path, place.path)) continue;
    if (zone == nullptr) return Refusal{EBUSY};
    if (beneath.access != Access::writable) return Refusal{EROFS, &beneath, beneath.path};
  }
  return std::nullopt;
}

}  // namespace carrel
