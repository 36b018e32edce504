#pragma once

#include <string>

#include "lib/base/result.h"

namespace carrel::launcher {

// The seccomp allow-list of every sandbox, as BPF instructions.
struct Filter {
  std::string instructions;
};

Result<Filter> compile_filter();

// Sets no_new_privs and installs the filter. On failure, returns false with errno set.
bool load_filter(const Filter& filter);

}  // namespace carrel::launcher
