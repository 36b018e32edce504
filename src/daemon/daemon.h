#pragma once

#include <functional>
#include <string>

#include "base/result.h"

namespace carrel {

// Serves until a signal asks it to stop, and returns when nothing of it is left running.
// `on_listening` gets the address to tell people.
Result<> run_daemon(bool on_demand, const std::function<void(const std::string&)>& on_listening);

// Finds what would keep `serve` from starting, while the daemon that it replaces still runs.
Result<> rehearse_daemon();

}  // namespace carrel
