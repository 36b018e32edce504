#pragma once

#include <string>
#include <vector>

// Learns where bash stood when it ended, without changing its command line or giving it a
// descriptor. One file serves twice: bash reads an EXIT trap from it through BASH_ENV, and the trap
// writes the directory back into it. Any other shell has the trap put before its script.
namespace carrel::guest {

std::string new_directory_file();

// For the child, once it has the workload's ids.
void ask_for_directory(const std::string& file, std::vector<std::string>& arguments,
                       std::vector<std::string>& variables);

// Removes the file. Empty if the trap did not run: the shell was killed or replaced, or the command
// set an EXIT trap of its own.
std::string take_directory(const std::string& file);

}  // namespace carrel::guest
