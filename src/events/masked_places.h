#pragma once

#include "lib/json/json.h"

namespace carrel {

// An event keeps the true hosts and paths of its denials, because outcomes and remedies rest on
// them. If one holds a secret, a masked copy is stored beside it under this key, so that the trail
// still hides the secret once it has been removed.
inline constexpr std::string_view kMaskedPlaces = "masked_places";

// Adds that copy to an event's details, which are a JSON object, if they need one.
std::string with_masked_places(std::string details);
// Masks the hosts and paths of an event with the secrets that are stored now.
void mask_places(json::object& event);

}  // namespace carrel
