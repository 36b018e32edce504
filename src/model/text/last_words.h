#pragma once

#include <string>

namespace carrel {

// The end of what a program wrote to standard error, for the report of its failure.
class LastWords {
 public:
  void append(std::string_view bytes);
  // On one line, with secrets masked.
  std::string text(size_t most) const;

 private:
  std::string kept_;
};

// The start of a text, with secrets masked first, because cutting one would make it something else.
std::string excerpt(std::string_view text, size_t most);
// The same for a text that masked_data() is for.
std::string data_excerpt(std::string_view text, size_t most);

}  // namespace carrel
