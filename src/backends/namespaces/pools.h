#pragma once

#include <deque>
#include <functional>
#include <list>

#include "backends/namespaces/local_machine.h"

namespace carrel::local {

// Blank machines started ahead of time, in one pool for each recently requested image and set of
// bundles. Each machine is used once. Machines for throwaway sandboxes have separate pools, because
// only their overlays may skip syncing.
class Pools {
 public:
  using Launch = std::function<Result<std::unique_ptr<LocalMachine>>(
      Keep, const Image&, const std::vector<BundleMount>&, const Account&)>;

  Pools(Loop& loop, size_t size, Launch launch)
      : loop_(loop), size_(size), launch_(std::move(launch)) {}

  // Returns null if no matching machine is waiting. Either way, the pool is refilled shortly after.
  std::unique_ptr<LocalMachine> take(Keep keep, const Image& image,
                                     const std::vector<BundleMount>& bundles, const Account& user);

  void clear() { pools_.clear(); }
  void forget(const Image& image);
  void forget(const Bundle& bundle);
  size_t waiting() const;

 private:
  struct Pool {
    Keep keep = Keep::discard;
    Image image;
    std::vector<BundleMount> bundles;
    Account user;
    std::deque<std::unique_ptr<LocalMachine>> blanks;
    bool refill_due = false;
  };

  void refill(Pool& pool) const;

  Loop& loop_;
  size_t size_;
  Launch launch_;
  // The most recently used pool comes first.
  std::list<std::shared_ptr<Pool>> pools_;
};

}  // namespace carrel::local
