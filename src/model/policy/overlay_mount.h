#pragma once

#include <string>
#include <vector>

#include <map>
#include "lib/base/result.h"
#include "model/environment/sandbox_paths.h"

namespace carrel {

// By paths within an overlay: the text that shows in place of the file, or empty for no file at
// all.
using Masks = std::map<std::string, std::string>;

// A folder of the host that a sandbox sees through an overlay, so that its writes land in Carrel's
// state folder and not on the host.
struct OverlayMount {
  // The numeric values are stored: add new members at the end.
  enum class Kind : uint8_t {
    // The source of a review mount. Only `carrel apply` writes its changes to the host.
    review,
    // The git folder of a review mount's source, if it lies outside that source.
    review_git,
    // A git folder of an rw mount. The writes that pass vetting are carried over to the host.
    git,
    // The untracked folder that core.hooksPath names. Nothing is carried over.
    hooks,
    // A submodule that is not checked out, where a sandbox could otherwise plant a git folder.
    submodule,
    // The git folder of a read-only mount's source, if it lies outside or needs masks.
    read_only_git,
    // One of the user's own tools, or its cache. Nothing is shown or carried over.
    toolchain,
    last = toolchain,
  };
  Kind kind = Kind::review;
  // A host path with symbolic links resolved, and the path in the sandbox.
  std::string source;
  std::string target;
  // For a git folder or a submodule: the host's path of the work tree that it belongs to.
  std::string work_tree;
  // For a linked worktree: its own folder within the git folder, such as "worktrees/fix".
  std::string own_folder;
  // The source's inode, or zero if the source does not exist yet.
  uint64_t inode = 0;
  // Nothing of the host's git leads to this repository. Such a one gets an overlay only when its
  // mount is attached, so that a sandbox can delete a clone that it has just made.
  bool is_stray = false;
  // Only in a RefreshPlan: the paths of its work tree that the mount hides.
  std::vector<std::string> hidden;
  // See MountSource. Such an overlay has a layer more, with a folder of the sandbox's own for each
  // of the source's.
  bool has_foreign_files = false;
  // It has a layer that takes paths out. Only a plan has the `masks` themselves.
  bool has_masks = false;
  Masks masks;
  // If not empty, a layer above the masks with vetted copies of what they take out. The path is
  // from the local provider's folder.
  std::string vetted_layer;
  bool operator==(const OverlayMount&) const = default;
  CARREL_FIELDS(kind, source, target, work_tree, own_folder, inode, is_stray, hidden,
                has_foreign_files, has_masks, masks, vetted_layer)

  bool is_reviewed() const { return kind == Kind::review || kind == Kind::review_git; }
  // Its writes are a part of the conversation's disk.
  bool is_on_disk() const { return is_reviewed() || kind == Kind::toolchain; }
  bool is_carried() const { return kind == Kind::git || kind == Kind::submodule; }
  // The host's folder is attached as it is, with no overlay.
  bool is_bind_mount() const { return kind == Kind::read_only_git && !has_masks; }
  // The name of the folder that holds its writes.
  std::string key() const;
};

// A symbolic link in the sandbox, for a path that git's files spell as on the host.
struct SandboxLink {
  std::string path;
  std::string target;
  bool operator==(const SandboxLink&) const = default;
  CARREL_FIELDS(path, target)
};

// The user's harmless git settings, as the texts of a configuration file and an ignore file.
struct GitSettings {
  std::string config;
  std::string ignore;
  bool operator==(const GitSettings&) const = default;
  CARREL_FIELDS(config, ignore)
};

}  // namespace carrel
