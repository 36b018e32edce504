#pragma once

#include <string>

namespace carrel {

// Returns the start of a text. Secrets are masked before the cut, because part of a secret would no
// longer be recognized.
std::string excerpt(std::string_view text, size_t most);
// Like excerpt(), but masks with masked_data().
std::string data_excerpt(std::string_view text, size_t most);

}  // namespace carrel
