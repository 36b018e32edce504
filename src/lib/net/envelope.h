#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace carrel::net {

// The framing of the Connect protocol's streams: a byte of flags and a big-endian length.

inline constexpr size_t kLargestEnvelope = size_t{8} << 20U;

inline std::string envelope(uint8_t flags, std::string_view message) {
  std::string bytes(1, static_cast<char>(flags));
  for (const unsigned shift : {24U, 16U, 8U, 0U})
    bytes += static_cast<char>(message.size() >> shift);
  return bytes.append(message);
}

// Splits a stream, fed in pieces of any size, into messages. It has no size limit of its own: the
// caller must check head() before waiting for the rest of a message.
class EnvelopeReader {
 public:
  struct Head {
    uint8_t flags = 0;
    size_t size = 0;
  };

  void feed(std::string_view bytes) {
    pending_.erase(0, std::exchange(taken_, 0));
    pending_ += bytes;
  }

  // The next message's flags and size, or nullopt until its first five bytes have arrived.
  std::optional<Head> head() const {
    if (rest().size() < kHeadSize) return std::nullopt;
    Head head{static_cast<uint8_t>(rest()[0])};
    for (const char byte : rest().substr(1, kHeadSize - 1))
      head.size = (head.size << 8U) | static_cast<uint8_t>(byte);
    return head;
  }

  // Returns the next message if all of it has arrived. The view is valid until the next feed().
  std::optional<std::string_view> take() {
    const std::optional<Head> next = head();
    if (!next || rest().size() - kHeadSize < next->size) return std::nullopt;
    const std::string_view message = rest().substr(kHeadSize, next->size);
    taken_ += kHeadSize + next->size;
    return message;
  }

  bool is_empty() const { return rest().empty(); }

 private:
  static constexpr size_t kHeadSize = 5;

  std::string_view rest() const { return std::string_view(pending_).substr(taken_); }

  std::string pending_;
  size_t taken_ = 0;
};

}  // namespace carrel::net
