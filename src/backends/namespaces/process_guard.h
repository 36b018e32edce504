#pragma once

#include <map>

#include "backends/namespaces/resource_meters.h"
#include "backends/namespaces/watched_sandbox.h"

namespace carrel::local {

// Keeps the machine's reserve of processes, which a few sandboxes could take within their limits.
class ProcessGuard {
 public:
  // This blocks.
  Inspection inspect(const std::vector<WatchedSandbox>& sandboxes);

 private:
  ProcessMeter meter_;
  // By each guest: in how many looks in a row its sandbox has lost processes.
  std::map<pid_t, int> strikes_;
};

}  // namespace carrel::local
