#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

// Asks a person to approve a request: through the MCP client if the client can ask its user, and in
// `carrel approvals`.

bool can_ask(const ToolCall& call);
// The approval request that a repeated call names in `requestState`. Null for a first call.
Result<std::shared_ptr<const Approval>> resumed_request(const ToolCall& call);
// Waits until the approval is decided and returns nullopt, or returns an interim result that tells
// the client to ask its user and call again.
Task<std::optional<ToolResult>> await_decision(ToolCall* call,
                                               std::shared_ptr<const Approval> approval);
// The tool result for an approval that was denied.
ToolResult denial_result(const Approval& approval);

// Passes a server's own questions on to the call's client. `is_unasked` is set if one could not be.
// Both pointers must outlive the result.
Peer::Elicit questions_of(const ToolCall* call, std::shared_ptr<Upstream> server, bool* is_unasked);

}  // namespace carrel::tools
