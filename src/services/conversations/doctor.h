#pragma once

#include "services/conversations/conversations.h"

namespace carrel {

// The provider's own findings, and then real sandboxes: one plain, and one under each kind of
// limit.
Task<std::vector<Finding>> run_doctor(Runtime* runtime, Conversations* conversations);

}  // namespace carrel
