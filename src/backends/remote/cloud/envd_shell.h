#pragma once

#include "backends/remote/cloud/vendor_api.h"

namespace carrel::remote {

// Starts `sh` as root through envd, the daemon in an E2B sandbox. The shell's output is one
// streamed response, and each piece of its input is a separate request.
Task<Result<std::shared_ptr<Shell>>> open_envd_shell(VendorApi envd, Cancellation* cancellation);

}  // namespace carrel::remote
