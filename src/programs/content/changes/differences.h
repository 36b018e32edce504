#pragma once

#include "model/changes/change.h"
#include "overlays/overlay.h"
#include "programs/content/git/ignore_rules.h"
#include "protocol/change_calls.h"

namespace carrel::changes {

// One path that a sandbox has written, and what each side has there.
struct Difference {
  std::string path;
  overlays::Entry base;
  overlays::Entry ours;
  overlays::Entry theirs;
  // False if the sandbox has what it started from, or what the host has now.
  bool is_change = true;
  // The host has changed the path too.
  bool is_contested = false;
  // False for a folder that is made or removed only along with its files.
  bool is_listed = true;
  // If the path is ignored or sensitive: its leading part that is so.
  std::optional<std::string> ignored_part;
  std::optional<std::string> sensitive_part;
  // The base is the file as the sandbox had it in a branch that the host has merged. It then has
  // this content, if any.
  bool starts_from_branch = false;
  std::optional<std::string> base_content;
  // The change undoes what the host has committed, and what the sandbox's git knows nothing of.
  bool reverts_commit = false;
  // In the sandbox, another difference is a hard link to the same file. Set by classify().
  bool is_hard_link = false;

  bool is_folder() const { return ours.is_folder() || (!ours.exists() && base.is_folder()); }
};

// The differences in one overlay, sorted by path. A file that became a folder, or the reverse, is
// two: first the deletion.
struct MountChanges {
  overlays::Overlay overlay;
  std::vector<Difference> differences;
  // The paths of the entries named .git, which are never looked into.
  std::vector<std::string> git_entries;
  // The tips of the sandbox's branches that the host has merged or squashed, newest first.
  std::vector<std::string> merged_tips;
  // Files that the sandbox has made where a hidden one of the host's lies.
  std::vector<std::string> over_hidden;

  Change change_of(const Difference& difference) const;
};

// Records the bases, and compares. Only the upper layer is walked, so the cost follows the changes
// and not the size of the project.
Result<MountChanges> find_differences(overlays::Overlay overlay,
                                      std::span<const std::string> hidden);
// Finds which differences are ignored, sensitive or hard links. `scratch` is a folder to make.
Result<> classify(MountChanges& mount, const wire::ChangesCall& call, const std::string& scratch,
                  git::IgnoreRules::IndexReader read_own_index);

// Which differences a caller's paths name.
class Selection {
 public:
  // Fails if a path names no change.
  static Result<Selection> of(std::span<const MountChanges> mounts,
                              std::span<const std::string> paths);

  bool covers(const MountChanges& mount, const Difference& difference) const;
  // Whether a path names the difference itself, or something within `part` that holds it. True if
  // there is no `part`.
  bool names(const MountChanges& mount, const Difference& difference,
             const std::optional<std::string>& part) const;
  // From the top of the mount.
  std::vector<std::string> paths_in(const MountChanges& mount) const;

 private:
  bool is_all_ = true;
  std::map<const MountChanges*, std::vector<std::string>> paths_;
};

inline constexpr size_t kMostNamed = 20;
// Quotes that many of the paths for a message, and counts the rest.
std::string first_names(const std::vector<std::string>& paths);

// The content of one side of a difference.
Result<std::string> read_ours(const MountChanges& mount, const Difference& difference,
                              size_t limit);
Result<std::string> read_theirs(const MountChanges& mount, const Difference& difference,
                                size_t limit);
// Returns nullopt if the base's content was not kept.
std::optional<std::string> read_base(const MountChanges& mount, const Difference& difference,
                                     size_t limit);

}  // namespace carrel::changes
