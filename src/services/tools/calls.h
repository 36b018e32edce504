#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

struct CallOutcome {
  Result<ToolResult> result;
  // It failed before the tool was reached.
  bool is_refusal = false;
  // The name is not in the list that MCP gives, which that has an error of its own for.
  bool is_unlisted = false;
  // The tool promises a shape for its structured results, which no error of ours has.
  bool has_output_schema = false;
};

// The one path of every call, of every kind and from every frontend: the token, the grant, the
// name, the arguments, the approval, the tool, and the audit trail.
Task<CallOutcome> call_tool(ToolCall* call, std::string name, json::value arguments);

}  // namespace carrel::tools
