#pragma once

#include <string>
#include <vector>

// Finds out bash's working directory at exit, without changing its command line or giving it an
// extra descriptor. One file serves two purposes: bash reads an EXIT trap from it through BASH_ENV,
// and the trap writes the directory back into it. For any other shell, the trap is prepended to the
// script.
namespace carrel::guest {

std::string new_directory_file();

// Installs the trap. Call this in the child, once it has the workload's ids.
void ask_for_directory(const std::string& file, std::vector<std::string>& arguments,
                       std::vector<std::string>& variables);

// Returns the directory and removes the file. The result is empty if the trap did not run: the
// shell was killed or replaced by exec, or the command set its own EXIT trap.
std::string take_directory(const std::string& file);

}  // namespace carrel::guest
