#pragma once

#include <string>
#include <string_view>

namespace carrel {

// The same seed gives the same UUID. Use it for naming, never for security.
std::string uuid_from(std::string_view seed);

}  // namespace carrel
