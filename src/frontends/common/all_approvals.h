#pragma once

#include "frontends/common/services.h"
#include "lib/json/json.h"

namespace carrel::frontends {

// A request for access waits on the node that has its sandbox. These ask the others too, unless
// the caller is one of them.
struct ApprovalAsker {
  const Services* services = nullptr;
  const Authority* who = nullptr;
  bool is_node = false;
};

// Oldest first.
Task<Result<json::array>> list_approvals_everywhere(ApprovalAsker asker);
// With no `approve`, it is only shown.
Task<Result<json::object>> settle_approval_anywhere(ApprovalAsker asker, std::string id,
                                                    std::optional<bool> approve);

}  // namespace carrel::frontends
