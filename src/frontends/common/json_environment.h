#pragma once

#include "lib/json/json.h"
#include "model/environment/environment.h"

namespace carrel::frontends {

// Converts a JSON environment to TOML, so that one parser checks every environment. Members that
// are null are left out.
Result<std::string> environment_as_toml(std::string_view document);

}  // namespace carrel::frontends
