#pragma once

#include "lib/base/result.h"

namespace carrel::launcher {

// Executes the daemon's plans until its stream closes, and then ends every sandbox.
Result<> serve();

}  // namespace carrel::launcher
