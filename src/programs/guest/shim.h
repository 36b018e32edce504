#pragma once

#include <string>
#include <vector>

namespace carrel::guest {

// carrel-guest as a workload runs it. Returns the exit status.
int run_shim(std::vector<std::string> words);

}  // namespace carrel::guest
