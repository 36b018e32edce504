#pragma once

#include <vector>
#include "lib/base/home.h"

namespace carrel::cli {

// Starts one of Carrel's programs as protocol/daemon_calls.h describes. Waits until the program
// closes its report pipe, and returns the error that it wrote there, if any.
Result<pid_t> start_and_await_report(std::string_view program, std::string_view argument,
                                     const std::vector<std::string>& variables, int input,
                                     int output);

// Connects to the daemon, starting it if needed. If several commands race, only one daemon starts.
Result<Fd> connect_or_start(const Home& home);

// Returns true once the daemon has exited, or false if none was running. Uses a signal and not the
// protocol, so that it works on a daemon of any version.
Result<bool> stop_daemon(const Home& home);
// Fails under CARREL_URL, for a command that works on this machine's state folder.
Result<> require_local(std::string_view command);
// No command starts another daemon while the returned lock is open.
Result<Fd> stop_and_hold_off_daemon(const Home& home);
// Fails if work is running, and the person on the terminal wants it to go on.
Result<> ask_about_work();

// Replaces this process with the daemon, and so returns only on failure. `settings` are extra
// environment variables for the daemon.
Error become_daemon(const Home& home, const std::vector<std::string>& settings);

// Stops the daemon, and then moves its database to the cluster's.
Result<> move_to_cluster(const Home& home, std::vector<std::string> settings);

}  // namespace carrel::cli
