#pragma once

#include "model/environment/tool_settings.h"
#include "model/policy/boundary.h"

namespace carrel {

// The servers of a .mcp.json. Such a file may be a repository's, so each program runs in the
// sandbox, and neither the host's variables nor stored secrets are filled in.
struct McpConfig {
  std::vector<ToolServer> servers;
  // Why each of the others cannot be used, by its key.
  std::map<std::string, std::string> unusable;
};
Result<McpConfig> parse_mcp_config(std::string_view path, std::string_view text);
// For [tools] import. It blocks, and follows no link.
Result<McpConfig> read_mcp_config(const std::string& path);

}  // namespace carrel
