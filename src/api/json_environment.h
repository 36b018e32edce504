#pragma once

#include "core/environment.h"
#include "json/json.h"

namespace carrel::api {

// The same settings as TOML, so that one parser checks every environment. A null is left out.
Result<std::string> environment_as_toml(std::string_view document);

}  // namespace carrel::api
