#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace carrel::net {

// The framing of the Connect protocol's streams: a byte of flags and a big-endian length.
inline constexpr size_t kEnvelopeHeadSize = 5;

struct EnvelopeHead {
  uint8_t flags = 0;
  size_t size = 0;
};

// Nothing if there are too few bytes.
inline std::optional<EnvelopeHead> read_envelope_head(std::string_view bytes) {
  if (bytes.size() < kEnvelopeHeadSize) return std::nullopt;
  EnvelopeHead head{static_cast<uint8_t>(bytes[0])};
  for (const char byte : bytes.substr(1, 4))
    head.size = (head.size << 8U) | static_cast<uint8_t>(byte);
  return head;
}

inline std::string envelope(uint8_t flags, std::string_view message) {
  std::string bytes(1, static_cast<char>(flags));
  for (const unsigned shift : {24U, 16U, 8U, 0U})
    bytes += static_cast<char>(message.size() >> shift);
  return bytes.append(message);
}

}  // namespace carrel::net
