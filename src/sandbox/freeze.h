#pragma once

#include "sandbox/sandbox_handle.h"

namespace carrel {

// Freezes every process of a sandbox, until the returned channel is passed to thaw() or dropped.
Task<Result<std::shared_ptr<Channel>>> freeze(const std::shared_ptr<SandboxHandle>& sandbox);
// The same, for a wire::Freeze call that has been opened already.
Task<Result<std::shared_ptr<Channel>>> frozen_by(std::shared_ptr<Channel> freezer);
// Fails if the processes resumed before this call. Does nothing for a null channel.
Task<Result<>> thaw(std::shared_ptr<Channel> freezer);

}  // namespace carrel
