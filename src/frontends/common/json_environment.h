#pragma once

#include "lib/json/json.h"
#include "model/environment/environment.h"

namespace carrel::frontends {

// The same settings as TOML, so that one parser checks every environment. A null is left out.
Result<std::string> environment_as_toml(std::string_view document);

}  // namespace carrel::frontends
