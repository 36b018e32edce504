#pragma once

#include <string>

namespace carrel {

// Keeps the end of what a program wrote to standard error, for the report of its failure.
class StderrTail {
 public:
  void append(std::string_view bytes);
  // Returns about the last `most` bytes on one line, with secrets masked.
  std::string text(size_t most) const;

 private:
  std::string kept_;
};

}  // namespace carrel
