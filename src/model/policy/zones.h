#pragma once

#include <optional>

#include "model/policy/mounts.h"

namespace carrel {

// What may be done at a path of the sandbox and beneath it.
enum class Access : uint8_t { writable, read_only, guarded, hidden, last = hidden };

struct Zone {
  std::string path;
  Access access = Access::writable;
  bool fixed = false;
  // The others follow the mount that they are in.
  bool is_mount = false;
  CARREL_FIELDS(path, access, fixed, is_mount)
};

std::vector<Zone> zones_of(std::span<const HostMount> mounts);
// Null outside every mount.
const Zone* zone_at(std::span<const Zone> zones, std::string_view path);

// What a system call sets out to do at a path.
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

// A path with its links followed, and what is there.
struct Place {
  enum class Holds : uint8_t { no_parent, nothing, file, folder, other };
  std::string path;
  Holds holds = Holds::nothing;
  // The length of the part that exists.
  size_t existing = 0;

  bool exists() const { return holds != Holds::no_parent && holds != Holds::nothing; }
};

struct Refusal {
  // An errno value.
  int error = 0;
  // Null if this is no denial, and only what the kernel says of any mount.
  const Zone* zone = nullptr;
  std::string target;
};

// Nothing if the boundary does not stand in the way, or the call would fail without it too.
std::optional<Refusal> judge(std::span<const Zone> zones, Act act, const Place& place);

}  // namespace carrel
