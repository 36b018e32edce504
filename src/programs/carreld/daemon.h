#pragma once

#include <functional>
#include <string>

#include "lib/base/result.h"

namespace carrel {

struct Ending {
  // It was taken for lost, and must start afresh.
  bool is_deposed = false;
  // HOST:PORT, if it listened.
  std::string address;
};

// Serves until a signal asks it to stop, and returns when nothing of it is left running.
// `on_listening` gets the address to tell people.
Result<Ending> run_daemon(bool on_demand,
                          const std::function<void(const std::string&)>& on_listening);

// For `carrel migrate`.
Result<> move_database();

// Finds what would keep `serve` from starting, while the daemon that it replaces still runs.
Result<> rehearse_daemon();

}  // namespace carrel
