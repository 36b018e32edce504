#pragma once

#include "sandbox/sandbox_handle.h"

namespace carrel {

// Freezes every process of a sandbox, until the returned channel is passed to thaw() or dropped.
Task<Result<std::shared_ptr<Channel>>> freeze(std::shared_ptr<SandboxHandle> sandbox);
// Fails if the processes resumed before this call. Does nothing for a null channel.
Task<Result<>> thaw(std::shared_ptr<Channel> freezer);

}  // namespace carrel
