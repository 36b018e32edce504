#pragma once

#include <string>

#include "lib/base/result.h"

namespace carrel::cli {

// Writes carrel.1 and a page for each command, from the tables that `carrel help` prints.
Result<> write_manual(const std::string& folder);

}  // namespace carrel::cli
