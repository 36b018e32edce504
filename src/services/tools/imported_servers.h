#pragma once

#include "lib/async/loop.h"
#include "model/conversation/description.h"
#include "services/environments/mcp_config.h"

namespace carrel::tools {

// The servers of [tools] import and of --mcp-config. One whose URL the boundary does not allow is
// unusable, and one whose key the environment has already is left out.
Task<McpConfig> imported_servers(Loop* loop, const SandboxFacts* facts);

}  // namespace carrel::tools
