#pragma once

#include "lib/json/json.h"

namespace carrel {

// Whether every harness passes this tool input schema on, and every model API accepts it. Some
// valid schemas make a harness drop the tool or all the tools of its server, or make a vendor
// refuse the whole request.
bool is_portable_schema(const json::value& schema);

}  // namespace carrel
