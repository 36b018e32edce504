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

  // The exact bytes, while nothing has been dropped.
  std::string_view whole() const { return kept_; }

  // UTF-8 made from at most `limit` bytes, a line that marks the gap included.
  std::string text() const;

 private:
  size_t limit_;
  uint64_t total_ = 0;
  std::string kept_;
};

}  // namespace carrel
