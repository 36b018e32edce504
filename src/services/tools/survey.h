#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

// Builds the caller's catalogue from the environment, its bundles and its MCP servers. Starts a
// sandbox only if a relevant server runs there, and leaves it in `call->held`. With `only`, it
// looks up no more than that tool's name needs.
Task<Result<Catalogue>> survey(ToolCall* call, std::optional<std::string> only = std::nullopt);

// The declared or imported server of this key, which must be one at a URL. This starts nothing.
Task<Result<ToolServer>> find_server_at_url(ToolSession* tool_session, const Authority* who,
                                            std::string key);

}  // namespace carrel::tools
