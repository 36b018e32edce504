#pragma once

#include "frontends/common/services.h"
#include "services/conversations/conversations.h"

namespace carrel::frontends::mcp {

// Serves MCP on a channel's input and output, or on the `streams` that came with it, a message to a
// line. Returns when the input has ended and every request has been answered, or when the client
// has gone. A bad target is refused first.
Task<Result<>> serve_stdio(const Services* services, const Authority* who,
                           std::shared_ptr<Channel> client, Fd streams, Target target);

// Like serve_stdio(), for a program inside a sandbox that connects through the shim.
Task<> serve_inside(const Services* services, const ShimConnection* shim);

}  // namespace carrel::frontends::mcp
