#pragma once

#include "services/environments/environments.h"

namespace carrel {

using Table = std::vector<std::vector<std::string>>;

// What `env check` prints: a label and a text in each row. `with_places` adds host paths, addresses
// and server commands, which only an admin may see.
Table environment_summary(const EnvironmentView& view, bool with_places);

}  // namespace carrel
