#pragma once

#include "programs/content/changes/review.h"

// Reports a sandbox's work that is neither a listed change nor a commit on one of its branches.
namespace carrel::changes {

// The absolute path of the folder that note_worktrees() must be able to write.
std::string draft_folder(const Review& review);

// Reports the commits in submodules and nested repositories, which no apply brings.
void note_inner_commits(Review& review, const MountChanges& mount,
                        const std::optional<SandboxRepository>& repository);
// Reports uncommitted changes in the worktrees that no diff shows. `with_objects` is from
// SandboxRepository::open_with_objects().
void note_worktrees(Review& review, const MountChanges& mount, const SandboxRepository& repository,
                    git_repository* with_objects);
// Reports those commits and worktrees, and the tags that the host lacks.
void note_other_work(Review& review, const MountChanges& mount,
                     const std::optional<SandboxRepository>& repository);

}  // namespace carrel::changes
