#pragma once

#include "lib/base/result.h"
#include "protocol/file_records.h"

namespace carrel::guest {

// From /proc, since a sandbox has a cgroup only under limits.
Result<wire::Usage> measure_usage();

}  // namespace carrel::guest
