#pragma once

#include <string>
#include <vector>

namespace carrel::guest {

// The entry point of carrel-guest when a workload runs it to reach the tools. Returns the exit
// status.
int run_shim(std::vector<std::string> words);

}  // namespace carrel::guest
