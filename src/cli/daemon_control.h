#pragma once

#include "base/home.h"

namespace carrel::cli {

// Refuses when the caller asked for a server, since the local daemon would be the wrong place to
// run.
Result<Home> local_home();

// However many commands race here, one daemon starts.
Result<Fd> connect_or_start(const Home& home);

// Returns when the daemon has gone, or false if there was none. It uses a signal and no protocol,
// so it works on a daemon of any version.
Result<bool> stop_daemon(const Home& home);

// Replaces this process with the daemon, and so returns only an error.
Error become_daemon(const Home& home);

}  // namespace carrel::cli
