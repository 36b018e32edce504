#pragma once

#include "model/policy/boundary.h"

namespace carrel::local {

// Examines the source of each mount, and returns the results in the order of the mounts. `state` is
// Carrel's state folder. Blocks.
Result<std::vector<MountSource>> locate_sources(const Boundary& boundary, const std::string& state);

}  // namespace carrel::local
