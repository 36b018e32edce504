#pragma once

#include "overlays/overlay.h"

namespace carrel::overlays {

// The files of a review mount that the sandbox has written without changing them, as `git checkout`
// does, and that the host has changed since. Their copies hide the host's edits for no reason.
std::vector<std::string> stale_copies(const Overlay& overlay);

}  // namespace carrel::overlays
