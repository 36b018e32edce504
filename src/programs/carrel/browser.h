#pragma once

#include <string_view>
#include "lib/base/result.h"

namespace carrel::cli {

// Whether a person is here, at a desktop.
bool has_browser();

Result<> open_in_browser(std::string_view url);

}  // namespace carrel::cli
