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
  // Carrel's own, which no approval lifts.
  bool fixed = false;
  bool operator==(const Guard&) const = default;
  CARREL_FIELDS(path, hides, fixed)
};

std::vector<Guard> default_guards();

struct HostMount {
  std::string source;
  std::string target;
  bool writable = false;
  std::vector<Guard> guards = default_guards();
  // Paths within it that an approval has made writable. A folder's ends in a slash.
  std::vector<std::string> openings;
  bool operator==(const HostMount&) const = default;
  CARREL_FIELDS(source, target, writable, guards, openings)
};

// What a provider found at a mount's source.
struct MountSource {
  // Without links.
  std::string path;
  bool is_folder = false;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<Guard> guards;
  // Of the mount's openings.
  std::vector<std::string> missing;
  // These change when the host replaces the source, and when it makes or replaces a guarded path.
  std::string identity;
  std::string guarded_identity;
  std::vector<std::string> warnings;
  // Why it cannot be mounted, although it can be described.
  std::optional<Error> refusal;
};

// The mount as it is attached: with Carrel's own guards, and without openings that are missing.
HostMount located(HostMount mount, const MountSource& source);

// Without ".", ".." and repeated or final slashes. It must be absolute.
std::string plain_path(std::string_view path);
// What follows `folder` in a path that is within it.
std::string path_within(std::string_view path, std::string_view folder);

Result<std::string> parse_mount_target(std::string_view text);
Result<std::string> parse_guarded_path(std::string_view text);
Result<bool> parse_mount_mode(std::string_view text);
// SOURCE:TARGET[:ro|rw]. The source stays as it was given.
Result<HostMount> parse_mount_flag(std::string_view text);
Result<> check_mounts(std::span<const HostMount> mounts);

}  // namespace carrel
