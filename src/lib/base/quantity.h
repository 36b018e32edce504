#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace carrel {

// "2GiB", "2G", "2 gb", "1.5g", "4096". Every unit is a power of 1024.
Result<uint64_t> parse_size(std::string_view text);

// "500ms", "90s", "1h30m", "1.5 hours". A bare number is seconds. Always above zero.
Result<std::chrono::milliseconds> parse_duration(std::string_view text);

// These two are exact: parsing the text gives the same value back.
std::string format_size(uint64_t bytes);
std::string format_duration(std::chrono::milliseconds duration);

// An inexact size for people to read, such as "3.4MiB".
std::string approximate_size(uint64_t bytes);

}  // namespace carrel
