#pragma once

#include <memory>
#include <string>

#include "lib/base/result.h"

namespace carrel::net {

// Unpacks a body's Content-Encoding, a bounded amount at a time.
class ContentDecoder {
 public:
  // Once the output is over `free_bytes`, it may be at most `ratio` times the input. Ordinary text
  // shrinks to a tenth or so.
  struct GrowthLimit {
    uint64_t free_bytes;
    uint64_t ratio;
  };

  // Null unless `coding` is gzip, deflate, br or zstd, in lower case.
  static std::unique_ptr<ContentDecoder> of(std::string_view coding);
  // Takes gzip alone, whereas of("gzip") also takes the zlib streams that some servers send.
  // An empty body is not whole.
  static std::unique_ptr<ContentDecoder> strict_gzip(GrowthLimit limit);

  ContentDecoder() = default;
  ContentDecoder(const ContentDecoder&) = delete;
  ContentDecoder& operator=(const ContentDecoder&) = delete;
  virtual ~ContentDecoder() = default;

  // Takes bytes from the front of `input`. Call it again while input is left or has_output() is
  // true. Fails with protocol_error for a damaged body, and with too_large over the growth limit.
  Result<std::string> decode(std::string_view& input);
  bool has_output() const { return has_output_; }
  // Whether the input so far is complete.
  bool is_whole() const { return is_whole_; }

 protected:
  enum class Step : uint8_t { partial, whole, damaged };
  // Takes from `input`, and puts its output at `place`, which it moves on while it lowers `room`.
  virtual Step step(std::string_view& input, uint8_t*& place, size_t& room) = 0;

 private:
  GrowthLimit limit_{.free_bytes = uint64_t{32} << 20U, .ratio = 250};
  uint64_t packed_ = 0;
  uint64_t unpacked_ = 0;
  bool has_output_ = false;
  bool is_whole_ = true;
};

}  // namespace carrel::net
