#pragma once

#include "programs/content/changes/commits.h"

// The worktrees that a sandbox has added where no diff shows their files: outside its mounts, or in
// an ignored folder.
namespace carrel::changes {

struct Worktree {
  // Its path in the sandbox.
  std::string path;
  // Its own folder within the common git folder.
  std::string own_folder;
  overlays::MergedFolder files;
};

// The worktrees whose place the sandbox has recorded in the repository, without their `files`.
std::vector<Worktree> list_added_worktrees(const SandboxRepository& repository);

// Opens the layers that hold what the sandbox has written outside its mounts, highest first.
std::vector<Fd> open_root_layers(const wire::ChangesCall& call);

std::vector<Worktree> find_unlisted_worktrees(const MountChanges& mount,
                                              const SandboxRepository& repository,
                                              std::span<const Fd> root_layers);

// Whether `git status` would list anything there. `scratch` is a folder to make.
Result<bool> has_uncommitted_changes(const Worktree& worktree, const SandboxRepository& repository,
                                     git_repository* with_objects, const std::string& scratch);

}  // namespace carrel::changes
