#pragma once

#include <vector>
#include "lib/base/home.h"

namespace carrel::cli {

// Starts one of Carrel's programs as wire/daemon_calls.h describes, and waits until it has closed
// its report or written an error there.
Result<pid_t> start_and_await_report(std::string_view program, std::string_view argument,
                                     const std::vector<std::string>& variables, int input,
                                     int output);

// However many commands race here, one daemon starts.
Result<Fd> connect_or_start(const Home& home);

// Returns when the daemon has gone, or false if there was none. It uses a signal and no protocol,
// so it works on a daemon of any version.
Result<bool> stop_daemon(const Home& home);

// Replaces this process with the daemon, and so returns only an error. `settings` are variables for
// it.
Error become_daemon(const Home& home, const std::vector<std::string>& settings);

// Stops the daemon first.
Result<> move_to_cluster(const Home& home, std::vector<std::string> settings);

}  // namespace carrel::cli
