#pragma once

#include <functional>

#include "base/home.h"

namespace carrel {

// Serves until a signal asks it to stop, and returns when nothing of it is left running.
Result<> run_daemon(bool on_demand, const std::function<void(const Home&)>& on_listening);

}  // namespace carrel
