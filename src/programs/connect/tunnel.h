#pragma once

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel::connect {

// Reaches the server that CARREL_URL names, and carries the CLI's stream to its frontend there. It
// closes `report` once it is through, or writes the Error to it.
void run_tunnel(Fd stream, Fd report);

}  // namespace carrel::connect
