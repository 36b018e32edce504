#pragma once

#include "backends/remote/cloud/vendor_api.h"

namespace carrel::remote {

// Starts root's `sh` through the daemon in an E2B sandbox. Its output is one streamed response, and
// each piece of its input a request.
Task<Result<std::shared_ptr<Shell>>> open_envd_shell(VendorApi envd, Cancellation* cancellation);

}  // namespace carrel::remote
