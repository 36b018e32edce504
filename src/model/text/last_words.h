#pragma once

#include <string>

namespace carrel {

// Keeps the end of what a program wrote to standard error, for the report of its failure.
class LastWords {
 public:
  void append(std::string_view bytes);
  // Returns about the last `most` bytes on one line, with secrets masked.
  std::string text(size_t most) const;

 private:
  std::string kept_;
};

// Returns the start of a text. Secrets are masked before the cut, because part of a secret would no
// longer be recognized.
std::string excerpt(std::string_view text, size_t most);
// Like excerpt(), but masks with masked_data().
std::string data_excerpt(std::string_view text, size_t most);

}  // namespace carrel
