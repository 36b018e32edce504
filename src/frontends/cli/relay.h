#pragma once

#include "frontends/cli/calls.h"

namespace carrel::frontends {

// Has another node serve the call, whose request this is, and joins the caller to it.
Reply relay_to_node(Caller* caller, std::string address, std::string request, bool is_mcp);

}  // namespace carrel::frontends
