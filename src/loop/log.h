#pragma once

#include <string_view>

namespace carrel {

// One line on standard error, whatever the text holds.
void log_info(std::string_view text);
void log_error(std::string_view text);

}  // namespace carrel
