#pragma once

#include <cstdint>

#include "base/result.h"

namespace carrel::guest {

// Performs wire::ConnectPort on standard input and output.
Result<> relay_port(uint16_t port);

}  // namespace carrel::guest
