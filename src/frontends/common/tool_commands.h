#pragma once

#include "protocol/shim.h"
#include "services/tools/tool.h"

namespace carrel::frontends {

// `carrel tools`, and the same from inside a sandbox.
Task<Result<wire::ToolReport>> run_tool_command(tools::ToolCall* call, wire::ToolCommand command);

}  // namespace carrel::frontends
