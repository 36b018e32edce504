#pragma once

#include <memory>
#include <string>

#include "lib/base/result.h"

namespace carrel::net {

// Unpacks a body's Content-Encoding, a bounded amount at a time.
class ContentDecoder {
 public:
  // Null unless `coding` is gzip, deflate, br or zstd, in lower case.
  static std::unique_ptr<ContentDecoder> of(std::string_view coding);

  ContentDecoder() = default;
  ContentDecoder(const ContentDecoder&) = delete;
  ContentDecoder& operator=(const ContentDecoder&) = delete;
  virtual ~ContentDecoder() = default;

  // Takes bytes from the front of `input`. Call it again while input is left or has_output() is
  // true. Fails for a body that is damaged, or that grows out of all proportion.
  Result<std::string> decode(std::string_view& input);
  bool has_output() const { return has_output_; }
  // Whether the input so far is complete.
  bool is_whole() const { return is_whole_; }

 protected:
  enum class Step : uint8_t { partial, whole, damaged };
  // Takes from `input`, and puts its output at `place`, which it moves on while it lowers `room`.
  virtual Step step(std::string_view& input, uint8_t*& place, size_t& room) = 0;

 private:
  uint64_t packed_ = 0;
  uint64_t unpacked_ = 0;
  bool has_output_ = false;
  bool is_whole_ = true;
};

}  // namespace carrel::net
