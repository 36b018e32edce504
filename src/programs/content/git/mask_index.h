#pragma once

#include "overlays/overlay.h"

namespace carrel::git {

// Gives a frozen sandbox a new masked copy of the host's index, if it needs one. `scratch` is a
// folder that may be written.
Result<> mask_index(const overlays::Overlay& overlay, const std::string& scratch);

}  // namespace carrel::git
