#pragma once

#include "backends/remote/cloud/vendor_api.h"

namespace carrel::remote {

// Starts `sh` through the toolbox of a Daytona sandbox. Only the toolbox's terminals carry
// arbitrary bytes both ways, so this function opens a terminal and puts it in raw mode.
Task<Result<std::shared_ptr<Shell>>> open_toolbox_shell(VendorApi toolbox,
                                                        Cancellation* cancellation);

}  // namespace carrel::remote
