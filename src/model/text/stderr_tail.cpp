#include "model/text/stderr_tail.h"

#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "model/environment/secret_text.h"

namespace carrel {

void StderrTail::append(std::string_view bytes) {
  constexpr size_t kKept = 2 * kLargestSecret;
  kept_ += bytes;
  if (kept_.size() > 2 * kKept) kept_.erase(0, kept_.size() - kKept);
}

std::string StderrTail::text(size_t most) const {
  const std::string safe = masked(trim(kept_));
  std::vector<std::string_view> lines = split(std::string_view(safe).substr(character_boundary(
                                                  safe, safe.size() - std::min(safe.size(), most))),
                                              '\n');
  for (std::string_view& line : lines) line = trim(line);
  return printable(join(lines, " | "));
}

}  // namespace carrel
