#include "lib/base/uuid.h"

#include "lib/base/text.h"

namespace carrel {

std::string uuid_from(std::string_view seed) {
  const std::string high = stable_hash(seed);
  const std::string low = stable_hash(concat(high, seed));
  // The 4 and the 8 are the version and the variant of a random UUID.
  return concat(high.substr(0, 8), "-", high.substr(8, 4), "-4", high.substr(13), "-8",
                low.substr(1, 3), "-", low.substr(4));
}

}  // namespace carrel
