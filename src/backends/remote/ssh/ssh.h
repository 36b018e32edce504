#pragma once

#include <memory>
#include <string>
#include "backends/remote/shell.h"
#include "model/environment/providers.h"

namespace carrel::remote {

// Runs the system's ssh, and returns once carrel-host is at the remote end.
Task<Result<std::shared_ptr<Shell>>> connect_ssh(Loop* loop, ProviderSettings settings,
                                                 std::string install, Cancellation* cancellation);

// Returns USER@HOST:PORT as ssh's configuration resolves it now. No connection is made.
Task<std::string> resolve_ssh_place(Loop* loop, ProviderSettings settings);

}  // namespace carrel::remote
