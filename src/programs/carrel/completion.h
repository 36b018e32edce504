#pragma once

#include <string>
#include <vector>

namespace carrel::cli {

// Returns the completions of the last of `words`, one to a line. If there are none, the shell
// offers file names.
std::string completions(std::vector<std::string> words);

}  // namespace carrel::cli
