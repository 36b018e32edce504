#pragma once

#include <string>
#include <vector>

namespace carrel::launcher {

// Runs an MCP server on the host, and sees to it that the server and its process group end when
// the daemon lets go of the lifeline, or dies. Returns the server's status as a shell gives it.
int keep_server(const std::string& directory, const std::vector<std::string>& argv);

}  // namespace carrel::launcher
