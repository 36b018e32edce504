#pragma once

#include "lib/json/json.h"
#include "model/environment/agent_settings.h"

namespace carrel::turns {

// A request can have the vendor search the web, fetch a URL, call an MCP server or run code. Each
// is a way out of a sandbox that the boundary never sees.
struct ServerTools {
  // Empty if the request asks for none.
  std::vector<std::string> names;
  // If true, the request is pointless without these tools, and must be refused. If false, they were
  // only offered beside the harness's own tools, and have been removed from the request.
  bool are_needed = false;
};
// A tool of an unknown type counts as the vendor's.
ServerTools remove_server_tools(ModelApi api, json::value& body);

// Returns a model that the request names, that the user did not choose, and that could search the
// web by itself.
std::optional<std::string> unchosen_model(std::string_view path, const json::value& body,
                                          std::string_view chosen);

}  // namespace carrel::turns
