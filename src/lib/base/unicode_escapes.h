#pragma once

#include <string>
#include <string_view>

namespace carrel {

// Returns JSON text with a \uXXXX escape for each character beyond ASCII.
std::string escaped_beyond_ascii(std::string_view json, bool has_capitals = false);

}  // namespace carrel
