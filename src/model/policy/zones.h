#pragma once

#include <optional>

#include "model/policy/mounts.h"

namespace carrel {

// What may be done at a path of the sandbox and beneath it.
enum class Access : uint8_t { writable, read_only, guarded, hidden, last = hidden };

// A path in the sandbox, and the access that applies at and beneath it.
struct Zone {
  std::string path;
  Access access = Access::writable;
  Guard::Origin origin = Guard::Origin::user;
  // True for a mount's top folder. In a list of zones, each other zone comes after the mount that
  // contains it.
  bool is_mount = false;
  // For a mount: see HostMount.
  bool refuses_sockets = false;
  bool refuses_set_id = false;
  // The kernel cannot rename a folder of the host's in an overlay, so the guest has to help.
  bool is_overlay = false;
  // A folder that does not exist, and that is to get an overlay as soon as a program makes it.
  bool awaits_overlay = false;
  // For a mount: one of its overlays has files that the kernel cannot copy up.
  bool has_foreign_files = false;
  // For a mount: see MountSource.
  bool has_hard_links = false;
  // See HostMount. No guest is told of such a zone.
  bool is_masked = false;
  CARREL_FIELDS(path, access, origin, is_mount, refuses_sockets, refuses_set_id, is_overlay,
                awaits_overlay, has_foreign_files, has_hard_links)
};

std::vector<Zone> zones_of(std::span<const HostMount> mounts);
// Returns the zone that governs `path`, or null if the path is outside every mount.
const Zone* zone_at(std::span<const Zone> zones, std::string_view path);

// What a system call tries to do at a path.
enum class Act : uint8_t {
  read,
  write,
  write_or_create,
  read_or_create,
  create,
  make_folder,
  change,
  remove,
  move_away,
  replace,
  link_to
};

// A path with its symbolic links resolved, and the kind of file that is there.
struct Place {
  enum class Holds : uint8_t { no_parent, nothing, file, folder, other };
  std::string path;
  Holds holds = Holds::nothing;
  // The length of the prefix of `path` that exists.
  size_t existing = 0;

  bool exists() const { return holds != Holds::no_parent && holds != Holds::nothing; }
};

// The error with which a system call is refused.
struct Refusal {
  // An errno value.
  int error = 0;
  // Null if the refusal is not a denial, but the error that the kernel gives for any mount.
  const Zone* zone = nullptr;
  std::string target;
};

// Returns nullopt if the boundary allows the act, or if the call would fail without the boundary
// too.
std::optional<Refusal> judge(std::span<const Zone> zones, Act act, const Place& place);

}  // namespace carrel
