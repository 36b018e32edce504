#include "model/text/excerpt.h"

#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "model/environment/secret_text.h"

namespace carrel {
namespace {

std::string cut_to(const std::string& text, size_t most) {
  return text.size() <= most ? text : text.substr(0, character_boundary(text, most)) + "…";
}

}  // namespace

std::string excerpt(std::string_view text, size_t most) {
  return cut_to(masked(text.substr(0, most + kLargestSecret)), most);
}

std::string data_excerpt(std::string_view text, size_t most) {
  return cut_to(masked_data(text.substr(0, most + kLargestSecret)), most);
}

}  // namespace carrel
