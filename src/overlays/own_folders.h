#pragma once

#include "overlays/entry.h"

namespace carrel::overlays {

// Overlayfs cannot copy up a folder whose owner or group has no id in the sandbox, and so can write
// nothing in it. This gives `layer`, which is to lie on `host`, an empty folder of the caller's own
// for each of the host's, and removes those that the host no longer has.
Result<> copy_folders(int host, int layer);

}  // namespace carrel::overlays
