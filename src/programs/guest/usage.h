#pragma once

#include "lib/base/result.h"
#include "protocol/file_records.h"

namespace carrel::guest {

// Measures from /proc, because a sandbox has a cgroup only when it has limits.
Result<wire::Usage> measure_usage();

}  // namespace carrel::guest
