#include "backends/namespaces/memory_guard.h"

#include <algorithm>

#include "lib/base/lineage.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/plan/default_limits.h"
#include "model/plan/pressure.h"

namespace carrel::local {
namespace {

constexpr auto kLongestWithoutMeasuring = std::chrono::seconds(5);
// A sandbox that refills its memory as fast as it loses processes is ended after this many tries.
constexpr int kMostStrikes = 20;

uint64_t minus(uint64_t from, uint64_t part) { return from - std::min(from, part); }

// Finds sandboxes' processes, with at most one pass over /proc.
class Workloads {
 public:
  const std::vector<pid_t>& of(pid_t guest) {
    if (!tree_) tree_.emplace();
    const auto [found, is_new] = known_.try_emplace(guest);
    if (is_new) found->second = tree_->take_descendants(guest);
    return found->second;
  }

 private:
  std::optional<ProcessTree> tree_;
  std::map<pid_t, std::vector<pid_t>> known_;
};

uint64_t memory_without_group(pid_t guest, Workloads& workloads, bool is_exact) {
  ProcessMemory all;
  for (const pid_t process : workloads.of(guest)) {
    const ProcessMemory each = memory_of_process(process, is_exact);
    all = {all.own + each.own, all.shared + each.shared};
  }
  return all.own + std::max(all.shared, memory_in_files(guest));
}

MemoryUse use_of(const WatchedSandbox& sandbox, Workloads& workloads, bool is_short) {
  std::optional<uint64_t> in_groups;
  for (const std::string& group : sandbox.memory_groups) {
    if (const auto bytes = memory_of_group(group)) in_groups = in_groups.value_or(0) + *bytes;
  }
  if (in_groups) return {*in_groups, std::nullopt};
  const uint64_t at_most = memory_without_group(sandbox.guest, workloads, false);
  const bool matters = is_short || at_most > sandbox.memory_limit.value_or(UINT64_MAX);
  return {matters ? memory_without_group(sandbox.guest, workloads, true) : at_most,
          sandbox.memory_limit};
}

// The largest processes that together hold `bytes`. Empty if all of them hold less.
std::vector<pid_t> largest_holding(const std::vector<pid_t>& processes, uint64_t bytes) {
  std::vector<std::pair<uint64_t, pid_t>> sizes;
  for (const pid_t process : processes) {
    const ProcessMemory memory = memory_of_process(process, true);
    sizes.emplace_back(memory.own + memory.shared, process);
  }
  std::ranges::sort(sizes, std::greater());
  std::vector<pid_t> chosen;
  for (const auto& [size, process] : sizes) {
    chosen.push_back(process);
    bytes = minus(bytes, size);
    if (bytes == 0) return chosen;
  }
  return {};
}

}  // namespace

Inspection MemoryGuard::inspect(const std::vector<WatchedSandbox>& sandboxes) {
  const MemoryMeter::Reading now = meter_.read();
  const uint64_t above_reserve = minus(now.available, memory_reserve(meter_.total()));
  const uint64_t limit = default_limits({meter_.total()}).memory_bytes.value_or(0);
  if (above_reserve > 0 && now.used < limit) {
    strikes_.clear();
    measure_at_ = 0;
    return {.headroom = std::min(above_reserve, limit - now.used)};
  }
  if (now.used < measure_at_ && Clock::now() < measured_ + kLongestWithoutMeasuring)
    return {.headroom = measure_at_ - now.used};
  Inspection inspection = measure(sandboxes, now.available);
  measured_ = Clock::now();
  measure_at_ = inspection.interventions.empty() ? now.used + inspection.headroom : 0;
  return inspection;
}

Inspection MemoryGuard::measure(const std::vector<WatchedSandbox>& sandboxes, uint64_t available) {
  const uint64_t reserve = memory_reserve(meter_.total());
  Workloads workloads;
  std::vector<MemoryUse> uses;
  uint64_t in_all = 0;
  uint64_t below_limits = UINT64_MAX;
  for (const WatchedSandbox& sandbox : sandboxes) {
    const MemoryUse use = uses.emplace_back(use_of(sandbox, workloads, available < reserve));
    in_all += use.bytes;
    below_limits = std::min(below_limits, minus(use.limit.value_or(UINT64_MAX), use.bytes));
  }
  Inspection inspection{.headroom = std::min(below_limits, std::max(minus(available, reserve),
                                                                    minus(reserve, in_all)))};
  // A process that was killed may have given its memory back while the others were measured.
  const uint64_t still_available = std::max(available, meter_.read().available);
  std::map<pid_t, int> strikes;
  for (const MemoryExcess& excess : find_memory_excess(uses, still_available, reserve)) {
    const WatchedSandbox& sandbox = sandboxes[excess.sandbox];
    const int count = strikes[sandbox.guest] = strikes_[sandbox.guest] + 1;
    inspection.interventions.push_back(
        {excess.sandbox,
         count > kMostStrikes ? std::vector<pid_t>()
                              : largest_holding(workloads.of(sandbox.guest), excess.bytes),
         excess.is_over_own_limit
             ? concat("the sandbox passed its memory limit of ",
                      format_size(sandbox.memory_limit.value_or(0)))
             : concat("the machine was short of memory, and this sandbox held the most, ",
                      approximate_size(uses[excess.sandbox].bytes)),
         true});
  }
  strikes_ = std::move(strikes);
  return inspection;
}

}  // namespace carrel::local
