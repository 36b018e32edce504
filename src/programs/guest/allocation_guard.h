#pragma once

#include "programs/guest/waiting_call.h"

namespace carrel::guest {

// Answers a call of fallocate(2), which could take a whole disk before any watchdog saw it.
void answer_allocation(const WaitingCall& call);

}  // namespace carrel::guest
