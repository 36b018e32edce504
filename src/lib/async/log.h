#pragma once

#include <string_view>

#include "lib/base/details.h"

namespace carrel {

// Each call writes exactly one line to standard error, whatever `text` contains. Logging never
// blocks the daemon: if the reader falls far behind, the oldest lines are dropped.
void log_info(std::string_view text, const Details& details = {});
void log_error(std::string_view text, const Details& details = {});

// Makes each log line a JSON object. Call this before anything is logged.
void log_as_json();

}  // namespace carrel
