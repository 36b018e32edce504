#pragma once

#include <string>
#include <vector>

namespace carrel::launcher {

// Runs an MCP server on the host, and kills the server and its process group when the daemon closes
// the lifeline descriptor or dies. Returns the server's exit status as a shell would report it.
int keep_server(const std::string& directory, const std::vector<std::string>& argv);

}  // namespace carrel::launcher
