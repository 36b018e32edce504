#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace carrel {

struct Edited {
  std::string content;
  size_t replacements = 0;
};

Result<> check_old_text(std::string_view old_text);

// Replaces the one occurrence of `old_text`, or all of them. The rest keeps its exact bytes. In a
// file with CRLF line ends, text given with LF matches, and is written with CRLF.
Result<Edited> replace_text(std::string_view content, std::string old_text, std::string new_text,
                            bool replace_all, size_t largest_result);

// Picks a run of lines out of a stream, in bounded memory.
class LineWindow {
 public:
  // `first` counts from 1.
  LineWindow(uint64_t first, uint64_t count, size_t byte_limit)
      : first_(first), count_(count), byte_limit_(byte_limit) {}

  void feed(std::string_view bytes);

  // True once a byte past the window has been seen. The caller need not read the rest.
  bool has_more() const { return has_more_; }
  // True when the window's first line alone is over the byte limit.
  bool cut_within_line() const { return cut_within_line_; }
  const std::string& text() const { return text_; }
  uint64_t lines_seen() const { return line_ - 1 + uint64_t{within_line_}; }
  // The first line that is not in the window.
  uint64_t next_line() const { return line_ + uint64_t{cut_within_line_}; }

 private:
  uint64_t first_;
  uint64_t count_;
  size_t byte_limit_;
  uint64_t line_ = 1;
  bool within_line_ = false;
  bool has_more_ = false;
  bool cut_within_line_ = false;
  std::string text_;
};

}  // namespace carrel
