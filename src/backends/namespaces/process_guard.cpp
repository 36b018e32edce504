#include "backends/namespaces/process_guard.h"

#include <algorithm>

#include "backends/namespaces/sandbox_processes.h"
#include "lib/base/text.h"
#include "model/plan/default_limits.h"
#include "model/plan/pressure.h"

namespace carrel::local {
namespace {

// Starting a process takes about as long as filling this much memory.
constexpr uint64_t kBytesLikeProcess = uint64_t{256} << 10U;

uint64_t threads_in_sandbox(pid_t guest) {
  const SandboxProcesses processes(guest);
  uint64_t count = 0;
  for (const pid_t process : processes.workloads()) count += processes.threads_of(process);
  return count;
}

// Ids mostly grow, so the highest belong to the newest processes, which have done the least work.
std::vector<pid_t> newest_holding(pid_t guest, uint64_t threads) {
  const SandboxProcesses processes(guest);
  std::vector<pid_t> ids = processes.workloads();
  std::ranges::sort(ids, std::greater());
  size_t taken = 0;
  for (uint64_t freed = 0; freed < threads && taken < ids.size(); ++taken)
    freed += processes.threads_of(ids[taken]);
  ids.resize(taken);
  return ids;
}

}  // namespace

Inspection ProcessGuard::inspect(const std::vector<WatchedSandbox>& sandboxes) {
  const uint64_t reserve = process_reserve(meter_.total());
  const uint64_t available = meter_.available();
  std::map<pid_t, int> earlier = std::exchange(strikes_, {});
  Inspection inspection{.headroom =
                            std::max(available - std::min(available, reserve), reserve / 2) *
                            kBytesLikeProcess};
  if (available >= reserve) return inspection;
  std::vector<ResourceUse> uses;
  uses.reserve(sandboxes.size());
  for (const WatchedSandbox& each : sandboxes) uses.push_back({threads_in_sandbox(each.guest)});
  for (const Excess& excess : find_excess(uses, available, meter_.total(), reserve)) {
    const pid_t guest = sandboxes[excess.sandbox].guest;
    const int count = strikes_[guest] = earlier[guest] + 1;
    inspection.interventions.push_back(
        {excess.sandbox,
         count > kMostStrikes ? std::vector<pid_t>() : newest_holding(guest, excess.amount),
         concat("the machine was short of processes, and this sandbox had the most, ",
                uses[excess.sandbox].amount, " with their threads")});
  }
  return inspection;
}

}  // namespace carrel::local
