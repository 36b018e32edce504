#pragma once

#include "programs/carrel/commands.h"

namespace carrel::cli {

// Listens on loopback, without blocking. Sets `port` to the port that was bound.
Result<Fd> listen_locally(uint16_t& port);

Result<Job> prepare_port(const Options& options);

}  // namespace carrel::cli
