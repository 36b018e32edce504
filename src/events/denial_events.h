#pragma once

#include "lib/json/json.h"
#include "model/policy/denial.h"

namespace carrel {

inline constexpr size_t kMostFoldedDenials = 1000;

// Applies one stored event to `denials`. Only an approval of the same target resolves a denial.
// Events of other types change nothing.
void fold_denial_event(Denials& denials, std::string_view type, const json::object& event);

}  // namespace carrel
