#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace carrel {

// Reads the big-endian numbers and counted texts of TLS, SSH and WebSocket. Past the end, it gives
// zeros and empty texts.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view bytes(uint64_t size) {
    is_whole_ = is_whole_ && size <= rest_.size();
    const std::string_view taken = rest_.substr(0, is_whole_ ? size : 0);
    rest_.remove_prefix(is_whole_ ? size : rest_.size());
    return taken;
  }
  uint64_t number(size_t width) {
    uint64_t value = 0;
    for (const char byte : bytes(width)) value = (value << 8U) | static_cast<uint8_t>(byte);
    return value;
  }
  // A text that follows its length.
  std::string_view counted(size_t width) { return bytes(number(width)); }

  std::string_view rest() const { return rest_; }
  // False once a read has gone past the end.
  bool is_whole() const { return is_whole_; }

 private:
  std::string_view rest_;
  bool is_whole_ = true;
};

inline std::string big_endian(uint64_t value, size_t width) {
  std::string bytes(width, '\0');
  for (size_t i = width; i-- > 0; value >>= 8U) bytes[i] = static_cast<char>(value);
  return bytes;
}

}  // namespace carrel
