#pragma once

#include "services/conversations/approvals.h"
#include "services/conversations/conversation_services.h"

namespace carrel {

// Changes one conversation's boundary at an admin's word. A target is a path if it has a slash or
// starts with a dot, and otherwise a host. Each call returns the target as it is stored.
class Allowances {
 public:
  Allowances(ConversationServices& services, Approvals& approvals)
      : services_(services), approvals_(approvals) {}

  // Resolves the target's denials, and approves the requests that wait for it.
  Task<Result<Addition>> allow(Who who, std::string id, std::string target);
  // A host goes at once. A path or a mount takes a restart.
  Task<Result<Addition>> remove(Who who, std::string id, std::string target);

 private:
  ConversationServices& services_;
  Approvals& approvals_;
};

}  // namespace carrel
