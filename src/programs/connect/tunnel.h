#pragma once

#include "lib/base/fd.h"

namespace carrel::connect {

// Connects to the server that CARREL_URL names, and relays the CLI's `stream` to the CLI frontend
// there. Closes `report` once connected. If connecting fails, the Error is written to `report`
// first.
void run_tunnel(Fd stream, Fd report);

}  // namespace carrel::connect
