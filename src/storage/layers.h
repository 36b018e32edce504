#pragma once

#include <set>
#include <string>

#include "lib/base/result.h"

// The folder of unpacked layers, within the local provider's `folder`. These calls block.
namespace carrel::layers {

// A new layer is usable at once, and is written to disk afterwards. This waits until every layer is
// on disk.
Result<> sync(const std::string& folder);
// Call this at start-up. It removes the layers that a power cut may have damaged.
void drop_unsynced_from_earlier_boot(const std::string& folder);

struct Swept {
  size_t count = 0;
  uint64_t bytes = 0;
};
Result<Swept> sweep(const std::string& folder, const std::set<std::string>& in_use);

}  // namespace carrel::layers
