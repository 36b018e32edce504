#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace carrel {

// The largest integer that JavaScript represents exactly (Number.MAX_SAFE_INTEGER).
inline constexpr int64_t kLargestSafeInteger = (int64_t{1} << 53U) - 1;

// One parameter of a tool or route. It gives both the schema that a caller sees and the check of
// what the caller sends.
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
