#pragma once

#include "backends/remote/cloud/vendor_api.h"

namespace carrel::remote {

// Starts `sh` through the toolbox of a Daytona sandbox. Only its terminals carry any bytes both
// ways, so this opens one and makes it raw.
Task<Result<std::shared_ptr<Shell>>> open_toolbox_shell(VendorApi toolbox,
                                                        Cancellation* cancellation);

}  // namespace carrel::remote
