#pragma once

#include "model/plan/plan.h"

namespace carrel::guest {

// Fits the sandbox's files to a user whom its image or its environment has chosen.
void settle_user(const GuestSetup& setup);

}  // namespace carrel::guest
