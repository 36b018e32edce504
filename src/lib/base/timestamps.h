#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace carrel {

// Parses an RFC 3339 time into Unix milliseconds.
std::optional<int64_t> parse_time(std::string_view text);
// The same for HTTP's form, such as "Sat, 31 Jan 2026 09:30:00 GMT".
std::optional<int64_t> parse_http_date(std::string_view text);

}  // namespace carrel
