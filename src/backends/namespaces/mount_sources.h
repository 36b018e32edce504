#pragma once

#include "model/policy/boundary.h"

namespace carrel::local {

// Looks at the source of each mount, in their order. `state` is Carrel's folder. This blocks.
Result<std::vector<MountSource>> locate_sources(const Boundary& boundary, const std::string& state);

}  // namespace carrel::local
