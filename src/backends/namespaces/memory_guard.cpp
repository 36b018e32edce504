#include "backends/namespaces/memory_guard.h"

#include <algorithm>

#include "backends/namespaces/sandbox_processes.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/plan/default_limits.h"
#include "model/plan/pressure.h"

namespace carrel::local {
namespace {

constexpr auto kLongestWithoutMeasuring = std::chrono::seconds(5);

uint64_t minus(uint64_t from, uint64_t part) { return from - std::min(from, part); }

uint64_t memory_without_group(pid_t guest, bool is_exact) {
  const SandboxProcesses processes(guest);
  SandboxProcesses::Memory all;
  for (const pid_t process : processes.workloads()) {
    const SandboxProcesses::Memory each = processes.memory_of(process, is_exact);
    all = {all.own + each.own, all.shared + each.shared};
  }
  return all.own + std::max(all.shared, processes.memory_in_files());
}

// Without a cgroup, this may be too much.
struct QuickUse {
  ResourceUse use;
  bool is_exact = false;
};

QuickUse quick_use_of(const WatchedSandbox& sandbox) {
  std::optional<uint64_t> in_groups;
  for (const std::string& group : sandbox.memory_groups) {
    if (const auto bytes = memory_of_group(group)) in_groups = in_groups.value_or(0) + *bytes;
  }
  if (in_groups) return {{*in_groups, std::nullopt}, true};
  return {{memory_without_group(sandbox.guest, false), sandbox.memory_limit}, false};
}

void set_oom_scores(pid_t guest, uint32_t score) {
  const SandboxProcesses processes(guest);
  for (const pid_t process : processes.workloads()) processes.set_oom_score(process, score);
}

// The largest processes that together hold `bytes`. Empty if killing would not help, because most
// of the memory is in files.
std::vector<pid_t> largest_holding(pid_t guest, uint64_t bytes) {
  const SandboxProcesses processes(guest);
  std::vector<std::pair<uint64_t, pid_t>> sizes;
  for (const pid_t process : processes.workloads()) {
    const SandboxProcesses::Memory memory = processes.memory_of(process, true);
    sizes.emplace_back(memory.own + memory.shared, process);
  }
  std::ranges::sort(sizes, std::greater());
  std::vector<pid_t> chosen;
  uint64_t freed = 0;
  for (const auto& [size, process] : sizes) {
    chosen.push_back(process);
    freed += size;
    if (freed >= bytes) return chosen;
  }
  return processes.memory_in_files() > freed ? std::vector<pid_t>() : chosen;
}

}  // namespace

// A busy sandbox can starve this thread, and the kernel then acts first. So the kernel is told
// whom to pick well before that, each time that the machine's use has grown by a step.
void MemoryGuard::mark_largest(pid_t guest, const std::vector<WatchedSandbox>& sandboxes) {
  if (marked_ != guest && std::ranges::count(sandboxes, marked_, &WatchedSandbox::guest) > 0)
    set_oom_scores(marked_, kOomScoreOfSandbox);
  marked_ = guest;
  if (guest != 0) set_oom_scores(guest, kOomScoreOfLargestSandbox);
}

Inspection MemoryGuard::inspect(const std::vector<WatchedSandbox>& sandboxes) {
  const MemoryMeter::Reading now = meter_.read();
  const uint64_t above_reserve = minus(now.available, memory_reserve(meter_.total()));
  if (above_reserve > 0 && now.used < step()) {
    strikes_.clear();
    measure_at_ = 0;
    return {.headroom = std::min(above_reserve, step())};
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
  std::vector<QuickUse> quick;
  std::pair<uint64_t, pid_t> largest{step(), 0};
  for (const WatchedSandbox& sandbox : sandboxes)
    largest =
        std::max(largest, {quick.emplace_back(quick_use_of(sandbox)).use.amount, sandbox.guest});
  mark_largest(largest.second, sandboxes);
  std::vector<ResourceUse> uses;
  uint64_t in_all = 0;
  uint64_t below_limits = step();
  for (size_t i = 0; i < sandboxes.size(); ++i) {
    ResourceUse& use = uses.emplace_back(quick[i].use);
    if (!quick[i].is_exact && (available < reserve || use.amount > use.limit.value_or(UINT64_MAX)))
      use.amount = memory_without_group(sandboxes[i].guest, true);
    in_all += use.amount;
    below_limits = std::min(below_limits, minus(use.limit.value_or(UINT64_MAX), use.amount));
  }
  Inspection inspection{
      .headroom = std::min(below_limits, std::max(minus(available, reserve),
                                                  minus(least_to_blame(meter_.total()), in_all)))};
  inspection.headroom = std::max(inspection.headroom, reserve / 8);
  // A process that was killed may have given its memory back while the others were measured.
  const uint64_t still_available = std::max(available, meter_.read().available);
  std::map<pid_t, int> strikes;
  for (const Excess& excess : find_excess(uses, still_available, meter_.total(), reserve)) {
    const WatchedSandbox& sandbox = sandboxes[excess.sandbox];
    const int count = strikes[sandbox.guest] = strikes_[sandbox.guest] + 1;
    inspection.interventions.push_back(
        {excess.sandbox,
         count > kMostStrikes ? std::vector<pid_t>()
                              : largest_holding(sandbox.guest, excess.amount),
         excess.is_over_own_limit
             ? concat("the sandbox passed its memory limit of ",
                      format_size(sandbox.memory_limit.value_or(0)))
             : concat("the machine was short of memory, and this sandbox held the most, ",
                      approximate_size(uses[excess.sandbox].amount)),
         true});
  }
  strikes_ = std::move(strikes);
  return inspection;
}

}  // namespace carrel::local
