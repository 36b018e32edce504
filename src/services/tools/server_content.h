#pragma once

#include "services/tools/tool.h"

// Passes on the resources and prompts of a conversation's MCP servers. The grants KEY_resources and
// KEY_prompts cover them. A prompt's name gets its server's key, and a URI stays as it is.
namespace carrel::tools {

bool is_content_method(std::string_view method);
// Whether the environment has any server that could offer some.
bool may_have_content(const SandboxFacts& facts);

// `call` has the request's params. A list comes whole, on one page. An unknown URI or name is
// not_found.
Task<Result<json::object>> ask_for_content(ToolCall* call, std::string method);

}  // namespace carrel::tools
