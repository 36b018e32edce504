#pragma once

#include <string_view>

#include "lib/base/details.h"

namespace carrel {

// One line on standard error, whatever the text holds. A reader that falls far behind loses the
// oldest lines, and never holds up the daemon.
void log_info(std::string_view text, const Details& details = {});
void log_error(std::string_view text, const Details& details = {});

// Each line becomes a JSON object. Call this before the first.
void log_as_json();

}  // namespace carrel
