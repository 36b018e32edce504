#include "model/plan/pressure.h"

#include <algorithm>
#include <utility>

namespace carrel {
namespace {

// Stopping a writer that has taken less than this would help nobody.
constexpr uint64_t kSmallestFlood = uint64_t{8} << 20U;
// What a writer that was stopped may still write, since it takes some room to clear up.
constexpr uint64_t kRoomToClearUp = uint64_t{1} << 20U;

}  // namespace

uint64_t least_to_blame(uint64_t whole) { return whole / 3; }

std::vector<Excess> find_excess(const std::vector<ResourceUse>& uses, uint64_t available,
                                uint64_t whole, uint64_t reserve) {
  std::vector<Excess> found;
  uint64_t total = 0;
  for (size_t i = 0; i < uses.size(); ++i) {
    const uint64_t limit = uses[i].limit.value_or(UINT64_MAX);
    if (uses[i].amount > limit) found.push_back({i, uses[i].amount - limit, true});
    total += uses[i].amount;
  }
  if (!found.empty() || available >= reserve || total <= least_to_blame(whole)) return found;
  const auto largest = std::ranges::max_element(uses, {}, &ResourceUse::amount);
  if (largest->amount < reserve / 2) return {};
  return {{static_cast<size_t>(largest - uses.begin()), reserve - available, false}};
}

bool stores_too_many(const std::map<std::string, uint64_t>& stored, const std::string& tenant) {
  constexpr uint64_t kAlwaysAllowed = 16;
  uint64_t total = 0;
  for (const auto& [name, count] : stored) total += count;
  const uint64_t own = stored.contains(tenant) ? stored.at(tenant) : 0;
  return own >= kAlwaysAllowed && own * stored.size() >= total;
}

bool DiskShares::is_over_share(const std::string& writer) const {
  const auto found = shares_.find(writer);
  return found != shares_.end() && found->second.taken > free_bytes_.value_or(0);
}

void DiskShares::refund(uint64_t free_bytes) {
  const uint64_t before = std::exchange(free_bytes_, free_bytes).value_or(free_bytes);
  for (auto& [writer, share] : shares_) {
    share.taken -= std::min(share.taken, free_bytes - std::min(before, free_bytes));
    share.taken_when_stopped = std::min(share.taken_when_stopped, share.taken);
  }
}

std::vector<std::string> DiskShares::charge(uint64_t free_bytes,
                                            const std::map<std::string, uint64_t>& written,
                                            const std::set<std::string>& without_share) {
  const uint64_t gone = std::max(free_bytes_.value_or(0), free_bytes) - free_bytes;
  refund(free_bytes);
  if (gone == 0) return {};
  uint64_t total = 0;
  for (const auto& [writer, bytes] : written) total += bytes;
  // Nobody is charged more than they wrote, and all together no more than has gone.
  const double part = static_cast<double>(gone) / static_cast<double>(std::max(total, gone));
  std::vector<std::string> stopped;
  for (const auto& [writer, bytes] : written) {
    if (bytes == 0) continue;
    Share& share = shares_[writer];
    share.taken += static_cast<uint64_t>(static_cast<double>(bytes) * part);
    const uint64_t allowed =
        without_share.contains(writer) ? 0 : std::max(free_bytes, kSmallestFlood);
    if (share.taken <= std::max(allowed, share.taken_when_stopped + kRoomToClearUp)) continue;
    share.taken_when_stopped = share.taken;
    stopped.push_back(writer);
  }
  return stopped;
}

}  // namespace carrel
