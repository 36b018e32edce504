#include "model/text/last_words.h"

#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "model/environment/secret_text.h"

namespace carrel {
namespace {

std::string cut_to(const std::string& text, size_t most) {
  return text.size() <= most ? text : text.substr(0, character_boundary(text, most)) + "…";
}

}  // namespace

void LastWords::append(std::string_view bytes) {
  constexpr size_t kKept = 2 * kLargestSecret;
  kept_ += bytes;
  if (kept_.size() > 2 * kKept) kept_.erase(0, kept_.size() - kKept);
}

std::string LastWords::text(size_t most) const {
  const std::string safe = masked(trim(kept_));
  std::vector<std::string_view> lines = split(std::string_view(safe).substr(character_boundary(
                                                  safe, safe.size() - std::min(safe.size(), most))),
                                              '\n');
  for (std::string_view& line : lines) line = trim(line);
  return printable(join(lines, " | "));
}

std::string excerpt(std::string_view text, size_t most) {
  return cut_to(masked(text.substr(0, most + kLargestSecret)), most);
}

std::string data_excerpt(std::string_view text, size_t most) {
  return cut_to(masked_data(text.substr(0, most + kLargestSecret)), most);
}

}  // namespace carrel
