#pragma once

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel::cli {

// Whether CARREL_URL names a server, which then gets every call.
bool uses_server();

// Connects to the CARREL_URL server if there is one. Otherwise connects to the local daemon, and
// starts it if it is not running.
Result<Fd> connect_to_daemon();

}  // namespace carrel::cli
