#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/result.h"

namespace carrel {

// A path within a mount that is read-only, or hidden.
struct Guard {
  std::string path;
  bool hides = false;
  // True for a guard that Carrel adds itself. No approval lifts such a guard.
  bool fixed = false;
  bool operator==(const Guard&) const = default;
  CARREL_FIELDS(path, hides, fixed)
};

std::vector<Guard> default_guards();

// A file or folder of the host that is mounted into a sandbox.
struct HostMount {
  std::string source;
  std::string target;
  bool writable = false;
  std::vector<Guard> guards = default_guards();
  // Paths within the mount that an approval has made writable. A folder's path ends in a slash.
  std::vector<std::string> openings;
  bool operator==(const HostMount&) const = default;
  CARREL_FIELDS(source, target, writable, guards, openings)
};

// What a provider found at a mount's source.
struct MountSource {
  // The source's path with symbolic links resolved.
  std::string path;
  bool is_folder = false;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<Guard> guards;
  // The mount's openings that do not exist in the source.
  std::vector<std::string> missing;
  // `identity` changes when the host replaces the source. `guarded_identity` changes when the host
  // makes or replaces a guarded path.
  std::string identity;
  std::string guarded_identity;
  std::vector<std::string> warnings;
  // If set, why the source cannot be mounted. The other fields still describe it.
  std::optional<Error> refusal;
};

// Returns the mount as it is attached: with Carrel's own guards, and without the missing openings.
HostMount located(HostMount mount, const MountSource& source);

// Removes ".", ".." and repeated or final slashes. `path` must be absolute.
std::string plain_path(std::string_view path);
// Returns `path` relative to `folder`. `path` must be within `folder`.
std::string path_within(std::string_view path, std::string_view folder);

Result<std::string> parse_mount_target(std::string_view text);
Result<std::string> parse_guarded_path(std::string_view text);
Result<bool> parse_mount_mode(std::string_view text);
// Parses SOURCE:TARGET[:ro|rw]. The source is returned as given, unresolved.
Result<HostMount> parse_mount_flag(std::string_view text);
Result<> check_mounts(std::span<const HostMount> mounts);

}  // namespace carrel
