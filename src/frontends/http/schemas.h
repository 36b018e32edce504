#pragma once

#include "lib/json/json.h"

namespace carrel::frontends::http {

// The components.schemas of the OpenAPI document.
json::object response_schemas();
json::object schema_reference(std::string_view name);

}  // namespace carrel::frontends::http
