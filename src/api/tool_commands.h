#pragma once

#include "tools/tool.h"
#include "wire/shim.h"

namespace carrel::api {

// `carrel tools`, and the same from inside a sandbox.
Task<Result<wire::ToolReport>> run_tool_command(tools::ToolCall* call, wire::ToolCommand command);

}  // namespace carrel::api
