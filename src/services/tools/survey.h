#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

// Finds out what there is, from the bundles and the servers, and decides. It starts a sandbox only
// if a server of interest runs there, and leaves that in `call->held`. With `only`, it asks for no
// more than that name needs.
Task<Result<Catalogue>> survey(ToolCall* call, std::optional<std::string> only = std::nullopt);

}  // namespace carrel::tools
