#pragma once

#include "programs/content/work.h"
#include "protocol/change_calls.h"

namespace carrel::changes {

// Moves the worktrees of review mounts out of the folders that do not outlast a sandbox, and gives
// git their new places. The remarks name those places. No sandbox may be using the disk.
Result<wire::ChangeReport> keep_temporary_worktrees(const content::Work& work,
                                                    const wire::ChangesCall& call);

}  // namespace carrel::changes
