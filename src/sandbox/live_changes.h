#pragma once

#include "sandbox/sandbox_handle.h"

// The changes in a running sandbox's review mounts, for a caller who has a handle on it.
namespace carrel {

// Returns a call that knows what the boundary hides.
wire::ChangesCall changes_call(wire::ChangesCall::Action action, const Boundary& boundary);

bool has_review_mount(const SandboxHandle& sandbox);
Task<Result<wire::ChangeReport>> read_changes(const SandboxHandle* sandbox,
                                              wire::ChangesCall::Action form,
                                              std::vector<std::string> paths = {});
// Keeps the changes as they are now, for `carrel undo`.
Task<Result<>> save_checkpoint(const SandboxHandle* sandbox);

}  // namespace carrel
