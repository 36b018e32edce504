#include "lib/base/unicode_escapes.h"

#include <bit>
#include <cstdint>

namespace carrel {

std::string escaped_beyond_ascii(std::string_view json, bool has_capitals) {
  const std::string_view digits = has_capitals ? "0123456789ABCDEF" : "0123456789abcdef";
  std::string escaped;
  const auto add_unit = [&](uint32_t unit) {
    escaped += "\\u";
    for (const unsigned shift : {12U, 8U, 4U, 0U}) escaped += digits[(unit >> shift) & 15U];
  };
  for (size_t at = 0; at < json.size();) {
    const auto first = static_cast<uint8_t>(json[at++]);
    const auto size = static_cast<unsigned>(std::countl_one(first));
    if (size == 0) {
      escaped += static_cast<char>(first);
      continue;
    }
    uint32_t point = first & (0x7FU >> size);
    for (unsigned i = 1; i < size && at < json.size(); ++i)
      point = (point << 6U) | (static_cast<uint8_t>(json[at++]) & 0x3FU);
    if (point > 0xFFFF) add_unit(0xD7C0 + (point >> 10U));
    add_unit(point > 0xFFFF ? 0xDC00 + (point & 0x3FFU) : point);
  }
  return escaped;
}

}  // namespace carrel
