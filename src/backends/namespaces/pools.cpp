#include "backends/namespaces/pools.h"

#include <algorithm>

namespace carrel::local {
namespace {

// Long enough for a short command to finish before the refill competes with it for a CPU.
constexpr auto kRefillDelay = std::chrono::milliseconds(3);
constexpr size_t kMostPools = 8;

}  // namespace

std::unique_ptr<LocalMachine> Pools::take(Keep keep, const Image& image,
                                          const std::vector<BundleMount>& bundles,
                                          const Account& user) {
  if (size_ == 0) return nullptr;
  const auto found = std::ranges::find_if(pools_, [&](const auto& pool) {
    return pool->keep == keep && pool->image.digest == image.digest && pool->bundles == bundles &&
           pool->user == user;
  });
  if (found != pools_.end()) {
    pools_.splice(pools_.begin(), pools_, found);
  } else {
    pools_.push_front(std::make_shared<Pool>(keep, image, bundles, user));
    if (pools_.size() > kMostPools) pools_.pop_back();
  }
  Pool& pool = *pools_.front();
  // Only take() schedules a refill, so a host on which launches fail does not keep retrying.
  if (!std::exchange(pool.refill_due, true)) {
    loop_.after(kRefillDelay, [this, weak = std::weak_ptr(pools_.front())] {
      if (const auto same = weak.lock()) refill(*same);
    });
  }
  std::erase_if(pool.blanks, [](const auto& blank) { return !blank->alive(); });
  if (pool.blanks.empty()) return nullptr;
  std::unique_ptr<LocalMachine> blank = std::move(pool.blanks.front());
  pool.blanks.pop_front();
  return blank;
}

void Pools::refill(Pool& pool) const {
  pool.refill_due = false;
  while (pool.blanks.size() < size_) {
    auto blank = launch_(pool.keep, pool.image, pool.bundles, pool.user);
    if (!blank) return;
    pool.blanks.push_back(std::move(*blank));
  }
}

void Pools::forget(const Image& image) {
  std::erase_if(pools_, [&](const auto& pool) { return pool->image.digest == image.digest; });
}

void Pools::forget(const Bundle& bundle) {
  std::erase_if(pools_, [folder = bundle_folder(bundle.digest)](const auto& pool) {
    return std::ranges::count(pool->bundles, folder, &BundleMount::folder) > 0;
  });
}

size_t Pools::waiting() const {
  size_t count = 0;
  for (const auto& pool : pools_)
    count += static_cast<size_t>(std::ranges::count_if(pool->blanks, &LocalMachine::alive));
  return count;
}

}  // namespace carrel::local
