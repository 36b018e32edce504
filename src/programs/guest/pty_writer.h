#pragma once

#include <sys/types.h>

#include <string_view>

namespace carrel::guest {

// Writes input to a terminal. In canonical mode, a terminal drops everything past 4095 bytes of a
// line, and its input cannot be closed like a pipe. Ctrl-D solves both problems: it flushes a
// partial line, and on an empty line it signals end of input.
class PtyWriter {
 public:
  // Like write(2) on a non-blocking descriptor, except that it may write nothing and return 0.
  ssize_t type(int terminal, std::string_view bytes);

  // Signals end of input. Returns false if the terminal is full, in which case call it again.
  bool finish(int terminal);

 private:
  size_t line_length_ = 0;
};

}  // namespace carrel::guest
