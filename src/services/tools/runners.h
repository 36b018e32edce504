#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

// How each kind of declared tool is run, once the gateway has admitted the call. An error that is
// not retryable may come after the tool has acted.

// These two need `call->held`, if the tool is in the sandbox.
Task<Result<ToolResult>> run_bundle_tool(ToolCall* call, Tool::Declared declared,
                                         json::value arguments);
Task<Result<ToolResult>> run_server_tool(ToolCall* call, Tool::Served served,
                                         json::value arguments);
Task<Result<ToolResult>> run_http_tool(ToolCall* call, const DeclaredTool* tool,
                                       json::value arguments);

}  // namespace carrel::tools
