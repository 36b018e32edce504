#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

struct CallOutcome {
  Result<ToolResult> result;
  // The call was stopped before the tool ran.
  bool is_refusal = false;
  // The name is not in MCP's tool list. MCP has a protocol error for this case.
  bool is_unlisted = false;
  // The tool declares an output schema, which Carrel's structured errors would not match.
  bool has_output_schema = false;
};

// Every tool call, of any kind and from any frontend, goes through this function. It checks the
// token, grant, name, arguments and approval, runs the tool, and writes the audit trail.
Task<CallOutcome> call_tool(ToolCall* call, std::string name, json::value arguments);

}  // namespace carrel::tools
