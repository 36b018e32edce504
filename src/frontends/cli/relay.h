#pragma once

#include "frontends/cli/calls.h"

namespace carrel::frontends {

// Sends the encoded `request` to the node at `address`, and relays the call's streams between that
// node and the caller.
Reply relay_to_node(Caller* caller, std::string address, std::string request, bool is_mcp);

}  // namespace carrel::frontends
