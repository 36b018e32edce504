#pragma once

#include "sandbox/sandbox_handle.h"

namespace carrel {

// Holds every process of a sandbox still, until the channel is given to thaw(), or dropped.
Task<Result<std::shared_ptr<Channel>>> freeze(std::shared_ptr<SandboxHandle> sandbox);
// Fails if the processes ran again before this call. Null does nothing.
Task<Result<>> thaw(std::shared_ptr<Channel> freezer);

}  // namespace carrel
