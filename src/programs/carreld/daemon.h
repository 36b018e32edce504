#pragma once

#include <functional>
#include <string>

#include "lib/base/result.h"

namespace carrel {

struct Ending {
  // The cluster declared this node lost, so the daemon must restart.
  bool is_deposed = false;
  // HOST:PORT, if the daemon was started with a TCP port.
  std::string address;
};

// Serves until the daemon is asked to stop, and returns when nothing that it started is still
// running. `on_listening` gets the address to show the user.
Result<Ending> run_daemon(bool on_demand,
                          const std::function<void(const std::string&)>& on_listening);

// For `carrel migrate`.
Result<> move_database();

// Checks that `serve` could start, while the daemon that it would replace is still running.
Result<> check_daemon_can_start();

}  // namespace carrel
