#include "model/text/clipped_output.h"

#include "lib/base/text.h"

namespace carrel {

void ClippedOutput::append(std::string_view bytes) {
  total_ += bytes.size();
  kept_ += bytes;
  // Dropping only at twice the limit keeps the copying linear.
  if (kept_.size() > 2 * limit_) kept_.erase(limit_ / 2, kept_.size() - limit_);
}

std::string ClippedOutput::text() const {
  if (!truncated()) return to_utf8(kept_);
  constexpr size_t kRoomForMarker = 64;
  const size_t side = (limit_ - kRoomForMarker) / 2;
  const std::string_view kept = kept_;
  const std::string_view head = kept.substr(0, character_boundary(kept, side));
  const std::string_view tail = kept.substr(character_boundary(kept, kept.size() - side));
  return concat(to_utf8(head), "\n[... ", total_ - head.size() - tail.size(),
                " bytes left out ...]\n", to_utf8(tail));
}

}  // namespace carrel
