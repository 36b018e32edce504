#pragma once

#include <cstdint>

#include "lib/base/result.h"

namespace carrel::guest {

// Returns how often the kernel has refused to send for lack of a route. A sandbox has routes only
// to loopback, so each refusal is an attempt to reach the outside, whether or not the program
// reported it.
Result<uint64_t> refused_connections();

}  // namespace carrel::guest
