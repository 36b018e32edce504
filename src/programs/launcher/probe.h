#pragma once

#include <vector>

#include "programs/launcher/filter.h"
#include "protocol/launcher_calls.h"

namespace carrel::launcher {

// Tries each kernel feature in a throwaway process. The features' names are defined in
// model/plan/diagnosis.h.
std::vector<wire::Feature> probe_features(const Filter& filter);

}  // namespace carrel::launcher
