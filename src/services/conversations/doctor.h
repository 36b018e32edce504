#pragma once

#include "services/conversations/conversations.h"

namespace carrel {

// Returns the provider's own findings, and then those from starting real sandboxes: one without
// limits, and one under each kind of limit.
Task<std::vector<Finding>> run_doctor(Runtime* runtime, Conversations* conversations);

}  // namespace carrel
