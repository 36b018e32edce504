#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/policy/overlay_mount.h"

namespace carrel {

// A path within a mount that is read-only, or hidden.
struct Guard {
  std::string path;
  bool hides = false;
  // Who wants it. An approval lifts only the user's guards, and those of secrets.
  enum class Origin : uint8_t {
    user,
    // The environment's file, or the state folder.
    carrel,
    // The host's git would follow what is written there.
    git,
    // A socket in a read-only mount.
    socket,
    // A project's file that holds secrets, such as .env.
    secret,
    last = secret,
  };
  Origin origin = Origin::user;
  bool operator==(const Guard&) const = default;
  CARREL_FIELDS(path, hides, origin)

  static bool is_fixed(Origin origin) { return origin != Origin::user && origin != Origin::secret; }
  bool is_fixed() const { return is_fixed(origin); }
};

// The numeric values are stored: add new members at the end.
enum class MountMode : uint8_t {
  ro,
  rw,
  review,
  // For the user's own tools. A folder gets an overlay whose writes never reach the host.
  toolchain,
  last = toolchain,
};
std::string_view mode_name(MountMode mode);

// A file or folder of the host that is mounted into a sandbox.
struct HostMount {
  std::string source;
  std::string target;
  MountMode mode = MountMode::ro;
  std::vector<Guard> guards;
  // Paths within the mount that an approval has made writable. A folder's path ends in a slash.
  std::vector<std::string> openings;
  bool protects_git = true;
  // Lets the sandbox reach sockets in a read-only mount, and make set-id files of root's in an rw
  // one.
  bool allows_special_files = false;
  // It is the mount of --project.
  bool is_project = false;
  // The secrets in it that the user has let in.
  std::vector<std::string> shown;
  // Paths that its overlay lacks, whatever the source has. A name may be "*".
  std::vector<std::string> masks;
  // It is a tool's settings, of which the sandbox gets a vetted copy.
  bool is_tool_settings = false;
  // It is npm's cache, whose index shows as a vetted copy.
  bool is_npm_cache = false;
  // These are filled in by located(). See GitSurvey for the first.
  std::map<std::string, std::string> cleaned_files;
  std::vector<OverlayMount> overlays;
  bool refuses_set_id = false;
  bool has_mcp_config = false;
  bool has_hard_links = false;
  bool operator==(const HostMount&) const = default;
  CARREL_FIELDS(source, target, mode, guards, openings, protects_git, allows_special_files,
                is_project, shown, masks, is_tool_settings, is_npm_cache, cleaned_files, overlays,
                refuses_set_id, has_mcp_config, has_hard_links)

  bool is_writable() const { return mode == MountMode::rw || mode == MountMode::review; }
  // The overlay leaves such a path out, so it needs neither a cover nor a watch.
  bool is_masked(const Guard& guard) const {
    return mode == MountMode::review && guard.origin == Guard::Origin::secret;
  }
  bool refuses_sockets() const { return mode == MountMode::ro && !allows_special_files; }
};

bool has_mount(std::span<const HostMount> mounts, MountMode mode);
// Whether `declared` protects or hides a path that is open in one of the `attached` mounts.
bool adds_guards(std::span<const HostMount> attached, std::span<const HostMount> declared);
// Null if there is none.
const HostMount* project_among(std::span<const HostMount> mounts);

// What a mount needs so that git works in it, and so that the host's git stays safe.
struct GitSurvey {
  std::vector<OverlayMount> overlays;
  std::vector<Guard> guards;
  std::vector<SandboxLink> links;
  GitSettings settings;
  std::vector<std::string> warnings;
  // The host's paths on which all this depends.
  std::vector<std::string> watched;
  // The folders that were searched for stray repositories.
  std::vector<std::string> searched;
  // For a project: the paths at which secrets are, or are likely to be put.
  std::vector<std::string> masks;
  // What the sandbox sees in place of git's settings that hold a credential, by the
  // host's paths.
  std::map<std::string, std::string> cleaned_files;
  CARREL_FIELDS(overlays, guards, links, settings, warnings, watched, searched, masks,
                cleaned_files)
};

// What a provider found at a mount's source.
struct MountSource {
  // The source's path with symbolic links resolved.
  std::string path;
  bool is_folder = false;
  // Only a toolchain may be missing, or out of reach. It is then left out.
  bool is_absent = false;
  uint32_t uid = 0;
  uint32_t gid = 0;
  // The source has an entry with an owner or a group that has no id in a sandbox.
  bool has_foreign_files = false;
  // For a review mount: a file may have several names within it.
  bool has_hard_links = false;
  // It is a project with a .mcp.json.
  bool has_mcp_config = false;
  // See OverlayMount.
  std::string vetted_layer;
  std::vector<Guard> guards;
  GitSurvey git;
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

// Returns the mount as it is attached: with Carrel's own guards and overlays, and without the
// missing openings.
HostMount located(HostMount mount, const MountSource& source);
// Hides git's settings that hold a credential where no overlay shows a cleaned copy.
void hide_what_is_not_cleaned(HostMount& mount, const std::string& source);
// Returns one of the mount's overlays as a plan has it.
OverlayMount with_masks(OverlayMount overlay, const HostMount& mount);
// The host's folders in which a new or changed entry may have to be guarded, the topmost first.
std::vector<std::string> folders_to_watch(const HostMount& mount, const MountSource& source);
// Whether an entry of this name in one of those folders may have to be guarded.
bool may_need_guard(const HostMount& mount, std::string_view name, bool is_folder);
// An approval within a read-only repository must not open what the host's git runs. Returns those
// paths, from the top of the mount.
std::vector<std::string> git_paths_kept_shut(const HostMount& mount);

// Removes ".", ".." and repeated or final slashes. `path` must be absolute.
std::string plain_path(std::string_view path);
// Returns `path` relative to `folder`. `path` must be within `folder`.
std::string path_within(std::string_view path, std::string_view folder);

Result<std::string> parse_mount_target(std::string_view text);
Result<std::string> parse_guarded_path(std::string_view text);
Result<MountMode> parse_mount_mode(std::string_view text);
// Parses SOURCE:TARGET[:ro|rw|review]. The source is returned as given, unresolved.
Result<HostMount> parse_mount_flag(std::string_view text);
Result<> check_mounts(std::span<const HostMount> mounts);

}  // namespace carrel
