#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace carrel {

// One row gives both the schema that a caller sees and the check of what it sends.
// What JavaScript can still count exactly.
inline constexpr int64_t kLargestSafeInteger = (int64_t{1} << 53U) - 1;

struct Parameter {
  enum class Type : uint8_t { string, integer, boolean, string_list, string_map, object, any };

  std::string_view name;
  Type type = Type::string;
  bool required = false;
  std::string_view description;
  int64_t minimum = 0;
  int64_t maximum = INT32_MAX;
};
using Parameters = std::span<const Parameter>;

}  // namespace carrel
