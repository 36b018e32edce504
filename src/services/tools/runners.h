#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

// Runs each kind of declared tool, after the gateway has admitted the call. If an error is not
// retryable, the tool may already have acted.

// run_bundle_tool() and run_server_tool() need `call->held` if the tool runs in the sandbox.
Task<Result<ToolResult>> run_bundle_tool(ToolCall* call, Tool::Declared declared,
                                         json::value arguments);
Task<Result<ToolResult>> run_server_tool(ToolCall* call, Tool::Served served,
                                         json::value arguments);
Task<Result<ToolResult>> run_http_tool(ToolCall* call, const DeclaredTool* tool,
                                       json::value arguments);

}  // namespace carrel::tools
