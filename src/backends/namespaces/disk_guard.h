#pragma once

#include <map>
#include <set>

#include "backends/namespaces/watched_sandbox.h"
#include "model/plan/pressure.h"

namespace carrel::local {

inline constexpr uint64_t kLargestRestrictedFile = uint64_t{1} << 20U;

// Stops the sandbox that takes the last of the state folder's disk. It reserves nothing, needs no
// quota, and looks at no process until the disk is nearly full.
class DiskGuard {
 public:
  explicit DiskGuard(std::string folder) : folder_(std::move(folder)) {}

  // This blocks.
  Inspection inspect(const std::vector<WatchedSandbox>& sandboxes);
  // Whether so little was left at the last look that a flood could take it between two usual looks.
  bool is_critical() const;
  // Whether the last look found the disk being filled.
  bool is_filling() const { return is_filling_; }
  // Those that have been stopped twice, and still hold more than is left. Each new try would take
  // a little before it was seen, so their commands may write no large file.
  std::set<std::string> restricted_disks() const;
  // Those whose sandboxes have been stopped several times, and still hold more than is left.
  std::set<std::string> restricted_tenants() const;

 private:
  std::vector<Intervention> charge(const std::vector<WatchedSandbox>& sandboxes,
                                   uint64_t free_bytes);

  std::string folder_;
  std::optional<uint64_t> last_free_;
  bool is_filling_ = false;
  DiskShares shares_;
  // By guest and process: what it had written at the last look.
  std::map<std::pair<pid_t, pid_t>, uint64_t> written_;
  // How often each disk's writers have been killed. From the second time on, its sandbox is ended.
  std::map<std::string, int> stopped_;
  // The tenants of those disks.
  std::map<std::string, std::string> tenants_;
};

}  // namespace carrel::local
