#pragma once

#include "lib/base/result.h"

namespace carrel::guest {

// Answers the daemon until it closes the stream.
Result<> serve();

}  // namespace carrel::guest
