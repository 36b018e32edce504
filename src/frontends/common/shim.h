#pragma once

#include "frontends/common/services.h"

namespace carrel::frontends {

// The frontend for programs inside a sandbox. Their authority is that of whoever ran their command.
Task<> serve_shim(const Services* services, ShimConnection shim);

}  // namespace carrel::frontends
