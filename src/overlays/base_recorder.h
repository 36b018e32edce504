#pragma once

#include "overlays/overlay.h"

namespace carrel::overlays {

// Returns the bases of all that the sandbox has changed, and keeps the content of the new ones. A
// file that the host has changed since `refreshed_ns` gets a base that is not known. The cost grows
// with the changes to folders that the host has too, and not with the sandbox's own folders.
Result<Bases> find_bases(const Overlay& overlay, uint64_t refreshed_ns);

}  // namespace carrel::overlays
