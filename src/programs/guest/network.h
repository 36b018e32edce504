#pragma once

#include <cstdint>

#include "lib/base/result.h"

namespace carrel::guest {

// How often the kernel has refused to send for want of a route. A sandbox has routes to loopback
// alone, so each is an attempt to reach the outside, whether or not the program owned up to it.
Result<uint64_t> refused_connections();

}  // namespace carrel::guest
