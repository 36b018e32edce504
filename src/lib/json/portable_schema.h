#pragma once

#include "lib/json/json.h"

namespace carrel {

// Whether every harness passes this tool's input schema on, and every model API accepts it. For
// some valid schemas a harness drops the tool, or all of its server's, or a vendor refuses the
// whole request.
bool is_portable_schema(const json::value& schema);

}  // namespace carrel
