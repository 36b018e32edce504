#pragma once

#include "frontends/common/services.h"
#include "lib/json/json.h"

namespace carrel::frontends {

// An approval request waits on the node that runs its sandbox. The functions below therefore ask
// the other nodes too, unless the caller is itself a node.
struct ApprovalAsker {
  const Services* services = nullptr;
  const Authority* who = nullptr;
  bool is_node = false;
};

// Returns the pending requests, oldest first.
Task<Result<json::array>> list_approvals_everywhere(ApprovalAsker asker);
// Approves or denies the request, and returns it. If `approve` is unset, the request is only looked
// up.
Task<Result<json::object>> settle_approval_anywhere(ApprovalAsker asker, std::string id,
                                                    std::optional<bool> approve);

}  // namespace carrel::frontends
