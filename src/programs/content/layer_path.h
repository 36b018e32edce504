#pragma once

#include <string>

#include "lib/base/result.h"

namespace carrel::content {

// An entry's name as a relative path without "." or doubled slashes; empty for the root itself.
// Refuses "..".
Result<std::string> clean_layer_path(std::string_view name);

// Refuses a link at `path` whose relative target climbs above the root of its tree.
Result<> check_link_target(std::string_view path, std::string_view target);

}  // namespace carrel::content
