#pragma once

#include "services/conversations/dependencies.h"

// When the disk is nearly full, these fail for the tenants that have taken the room, so that the
// rest is left to the others. Neither fails for an admin.
namespace carrel {

// Call this before using a sandbox.
Result<> check_no_flood(const Runtime& runtime, const Authority& who);
// Call this before storing a new conversation or snapshot.
Task<Result<>> check_disk_share(const ConversationDependencies* deps, Who who);

}  // namespace carrel
