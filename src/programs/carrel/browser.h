#pragma once

#include <string_view>
#include "lib/base/result.h"

namespace carrel::cli {

// Whether a person is at a desktop: standard output is a terminal, and there is a display.
bool has_browser();

Result<> open_in_browser(std::string_view url);

}  // namespace carrel::cli
