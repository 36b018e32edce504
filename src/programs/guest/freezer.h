#pragma once

#include "lib/base/result.h"

namespace carrel::guest {

// Performs wire::Freeze, in a child that has kept the guest's capabilities.
Result<> hold_still();

}  // namespace carrel::guest
