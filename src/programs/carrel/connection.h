#pragma once

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel::cli {

// Whether CARREL_URL names a server, which then gets every call.
bool uses_server();

// A stream to that server, or else to the local daemon, which is started if it does not run.
Result<Fd> connect_to_daemon();

}  // namespace carrel::cli
