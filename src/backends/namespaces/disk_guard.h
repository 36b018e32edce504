#pragma once

#include <map>
#include <set>

#include "backends/namespaces/watched_sandbox.h"
#include "model/plan/pressure.h"

namespace carrel::local {

// Stops the sandbox that takes the last of the state folder's disk. It reserves nothing, needs no
// quota, and looks at no process until the disk is nearly full.
class DiskGuard {
 public:
  explicit DiskGuard(std::string folder) : folder_(std::move(folder)) {}

  // This blocks.
  Inspection inspect(const std::vector<WatchedSandbox>& sandboxes);

 private:
  std::vector<Intervention> charge(const std::vector<WatchedSandbox>& sandboxes,
                                   uint64_t free_bytes);

  std::string folder_;
  DiskShares shares_;
  // By guest and process: what it had written at the last look.
  std::map<std::pair<pid_t, pid_t>, uint64_t> written_;
  // The guests whose writers have been killed. A second time, the whole sandbox is ended.
  std::set<pid_t> stopped_;
};

}  // namespace carrel::local
