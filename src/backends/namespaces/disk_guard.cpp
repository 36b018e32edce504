#include "backends/namespaces/disk_guard.h"

#include <algorithm>
#include <ranges>

#include "backends/namespaces/resource_meters.h"
#include "backends/namespaces/sandbox_processes.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/plan/default_limits.h"

namespace carrel::local {
namespace {

// Less than this is not worth a pass over the processes.
constexpr uint64_t kSmallestDrop = uint64_t{1} << 20U;
// A flood takes this much in about a tenth of a second.
constexpr uint64_t kCriticalRoom = uint64_t{256} << 20U;

}  // namespace

bool DiskGuard::is_critical() const { return last_free_ && *last_free_ < kCriticalRoom; }

Inspection DiskGuard::inspect(const std::vector<WatchedSandbox>& sandboxes) {
  const DiskRoom room = room_on_disk(folder_);
  // A flood that starts here is stopped half way, which leaves the reserve.
  const uint64_t nearly_full = 2 * disk_reserve(room.total);
  const bool is_filling = room.free + kSmallestDrop <= last_free_.value_or(0);
  if (room.free >= nearly_full) *this = DiskGuard(folder_);
  if (room.total == 0) return {.headroom = UINT64_MAX};
  last_free_ = room.free;
  is_filling_ = is_filling;
  if (room.free >= nearly_full) {
    const uint64_t close_watch_below = std::min(room.free, std::max(nearly_full, kCriticalRoom));
    return {.headroom = room.free - close_watch_below + (nearly_full / 8)};
  }
  Inspection inspection{.headroom = stopped_.empty() ? room.free / 8 : 0};
  const std::optional<uint64_t> before = shares_.free_bytes();
  if (!before || room.free + kSmallestDrop <= *before) {
    inspection.interventions = charge(sandboxes, room.free);
  } else if (room.free > *before) {
    shares_.refund(room.free);
  }
  return inspection;
}

std::set<std::string> DiskGuard::restricted_disks() const {
  std::set<std::string> disks;
  for (const auto& [disk, times] : stopped_) {
    if (times > 1 && shares_.is_over_share(disk)) disks.insert(disk);
  }
  return disks;
}

std::set<std::string> DiskGuard::restricted_tenants() const {
  constexpr int kMostFloods = 3;
  std::set<std::string> flooding;
  std::set<std::string> tenants;
  for (const auto& [disk, tenant] : tenants_) {
    if (!shares_.is_over_share(disk)) continue;
    // Each new disk may take half of what is left, and a third could take the rest unseen.
    const bool is_second_disk = !flooding.insert(tenant).second;
    if (is_second_disk || stopped_.at(disk) >= kMostFloods) tenants.insert(tenant);
  }
  return tenants;
}

std::vector<Intervention> DiskGuard::charge(const std::vector<WatchedSandbox>& sandboxes,
                                            uint64_t free_bytes) {
  auto earlier = std::exchange(written_, {});
  const std::set<std::string> tenants = restricted_tenants();
  std::set<std::string> without_share;
  std::map<std::string, uint64_t> by_disk;
  std::vector<std::map<pid_t, uint64_t>> by_process(sandboxes.size());
  for (size_t i = 0; i < sandboxes.size(); ++i) {
    if (!sandboxes[i].guards_disk) continue;
    const SandboxProcesses processes(sandboxes[i].guest);
    const pid_t guest = sandboxes[i].guest;
    // The kernel's counts are of writes to any disk.
    const auto own_mounts = processes.mounts_of_own_disk();
    uint64_t added = 0;
    for (const pid_t process : processes.workloads()) {
      const std::pair key(guest, process);
      const uint64_t total = written_[key] = processes.written_by(process);
      const auto before = earlier.extract(key);
      const uint64_t more = total - std::min(total, before ? before.mapped() : 0);
      if (more > 0 && (!own_mounts || processes.has_file_to_write(process, *own_mounts)))
        added += by_process[i][process] = more;
    }
    // The count of a process that has ended has gone to its parent, and was charged already.
    for (auto ended = earlier.lower_bound({guest, 0});
         ended != earlier.end() && ended->first.first == guest; ++ended)
      added -= std::min(added, ended->second);
    by_disk[sandboxes[i].disk] = added;
    if (tenants.contains(sandboxes[i].tenant())) without_share.insert(sandboxes[i].disk);
  }
  std::vector<Intervention> interventions;
  for (const std::string& disk : shares_.charge(free_bytes, by_disk, without_share)) {
    const auto i = static_cast<size_t>(std::ranges::find(sandboxes, disk, &WatchedSandbox::disk) -
                                       sandboxes.begin());
    Intervention& each = interventions.emplace_back(
        i, std::vector<pid_t>(),
        concat("the sandbox was filling the machine's disk, which had ",
               approximate_size(free_bytes), " left; delete files that are not needed"));
    tenants_[disk] = sandboxes[i].tenant();
    if (++stopped_[disk] > 1) {
      each.cause +=
          concat(", and until then no file can grow past ", format_size(kLargestRestrictedFile));
      continue;
    }
    const uint64_t most = std::ranges::max(by_process[i] | std::views::values);
    for (const auto& [process, bytes] : by_process[i]) {
      if (bytes > most / 8) each.victims.push_back(process);
    }
  }
  return interventions;
}

}  // namespace carrel::local
