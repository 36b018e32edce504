#pragma once

#include <map>

#include "backends/namespaces/resource_meters.h"
#include "backends/namespaces/watched_sandbox.h"
#include "lib/base/system.h"

namespace carrel::local {

// Keeps the machine's reserve of memory, and enforces the default limit where no cgroup does. The
// kernel would kill the largest process of any sandbox, and this picks from the largest sandbox.
class MemoryGuard {
 public:
  // This blocks.
  Inspection inspect(const std::vector<WatchedSandbox>& sandboxes);

 private:
  Inspection measure(const std::vector<WatchedSandbox>& sandboxes, uint64_t available);
  void mark_largest(pid_t guest, const std::vector<WatchedSandbox>& sandboxes);
  uint64_t step() const { return meter_.total() / 8; }

  MemoryMeter meter_;
  pid_t marked_ = 0;
  // Measuring each sandbox is costly, so it waits until the machine uses this much, or a while.
  uint64_t measure_at_ = 0;
  Clock::time_point measured_;
  // By each guest: in how many looks in a row its sandbox has lost processes.
  std::map<pid_t, int> strikes_;
};

}  // namespace carrel::local
