#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace carrel {

// Keeps the head and the tail of a stream in bounded memory.
class ClippedOutput {
 public:
  explicit ClippedOutput(size_t limit) : limit_(limit) {}

  void append(std::string_view bytes);
  uint64_t total() const { return total_; }
  bool truncated() const { return total_ > limit_; }
  bool would_truncate(size_t more) const { return total_ + more > limit_; }

  // The stream's exact bytes. Valid only while truncated() is false.
  std::string_view whole() const { return kept_; }

  // Returns valid UTF-8 made from at most `limit` bytes, including a line that marks any gap.
  std::string text() const;

 private:
  size_t limit_;
  uint64_t total_ = 0;
  std::string kept_;
};

}  // namespace carrel
