#pragma once

#include "services/tools/tool.h"

namespace carrel::tools {

// Putting a request before a person: through the client if it can ask its user, and in
// `carrel approvals`.

bool can_ask(const ToolCall& call);
// The request that the client's repeated call answers; null if the call is a first one.
Result<std::shared_ptr<const Approval>> resumed_request(const ToolCall& call);
// Returns when it is settled, or with the interim result that has the client ask and call again.
Task<std::optional<ToolResult>> await_decision(ToolCall* call,
                                               std::shared_ptr<const Approval> approval);
// For one that was denied.
ToolResult denial_result(const Approval& approval);

}  // namespace carrel::tools
