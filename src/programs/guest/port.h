#pragma once

#include <cstdint>

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel::guest {

// Performs wire::ConnectPort on standard input and output.
Result<> relay_port(uint16_t port);

// Relays standard input and output to and from a socket, until the socket closes or nobody reads
// the output.
Result<> relay_standard_streams(const Fd& server);

}  // namespace carrel::guest
