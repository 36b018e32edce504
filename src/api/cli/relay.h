#pragma once

#include "api/cli/calls.h"

namespace carrel::api {

// Has another node serve the call, whose request this is, and joins the caller to it.
Reply relay_to_node(Caller* caller, std::string address, std::string request, bool is_mcp);

}  // namespace carrel::api
