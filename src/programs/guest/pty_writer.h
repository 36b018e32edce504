#pragma once

#include <sys/types.h>

#include <string_view>

namespace carrel::guest {

// Writes input to a terminal. While a terminal edits lines, it drops whatever is past 4095 bytes of
// one, and has no end of input. Ctrl-D answers both: it passes on an open line, or else is the end.
class PtyWriter {
 public:
  // As write(2) on a non-blocking descriptor, except that it may take nothing and return 0.
  ssize_t type(int terminal, std::string_view bytes);

  // False if the terminal is full, and this must be called again.
  bool finish(int terminal);

 private:
  size_t line_length_ = 0;
};

}  // namespace carrel::guest
