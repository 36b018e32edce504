#pragma once

#include <deque>
#include <functional>
#include <list>

#include "backends/namespaces/local_machine.h"

namespace carrel::local {

// Blank machines that wait for a caller, for each image and set of bundles that was asked for
// lately. Each is used once. Those for throwaways are kept apart, because only their overlays may
// skip syncing.
class Pools {
 public:
  using Launch = std::function<Result<std::unique_ptr<LocalMachine>>(
      Keep, const Image&, const std::vector<BundleMount>&)>;

  Pools(Loop& loop, size_t size, Launch launch)
      : loop_(loop), size_(size), launch_(std::move(launch)) {}

  // Null if there is none. Either way, that pool is filled a moment later.
  std::unique_ptr<LocalMachine> take(Keep keep, const Image& image,
                                     const std::vector<BundleMount>& bundles);

  void clear() { pools_.clear(); }
  void forget(const Image& image);
  void forget(const Bundle& bundle);
  size_t waiting() const;

 private:
  struct Pool {
    Keep keep = Keep::discard;
    Image image;
    std::vector<BundleMount> bundles;
    std::deque<std::unique_ptr<LocalMachine>> blanks;
    bool refill_due = false;
  };

  void refill(Pool& pool) const;

  Loop& loop_;
  size_t size_;
  Launch launch_;
  // The one used last comes first.
  std::list<std::shared_ptr<Pool>> pools_;
};

}  // namespace carrel::local
