#pragma once

#include <string>
#include <vector>

namespace carrel::cli {

// What the last of these words could become, one to a line. With none, the shell offers files.
std::string completions(std::vector<std::string> words);

}  // namespace carrel::cli
