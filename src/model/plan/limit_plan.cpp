#include <algorithm>

#include "lib/base/text.h"
#include "model/plan/plan.h"

namespace carrel {
namespace {

constexpr uint64_t kCpuPeriodMicroseconds = 100'000;

class LimitPlanner {
 public:
  explicit LimitPlanner(const std::string& sandbox) { plan_.sandbox = sandbox; }
  LimitPlan plan() && { return std::move(plan_); }

  void limit_memory(const CgroupPlace& place, std::optional<uint64_t> current,
                    std::optional<uint64_t> wanted) {
    const std::string group = use_group(place);
    if (place.version == 2) {
      set(group, "memory.max", wanted ? concat(*wanted) : "max");
      if (place.counts_swap) set(group, "memory.swap.max", wanted ? "0" : "max");
      plan_.oom_file = group + "/memory.events";
      return;
    }
    const std::string value = wanted ? concat(*wanted) : "-1";
    // cgroup v1 requires at every moment that the limit with swap be at least the limit without, so
    // the order of the writes matters.
    const bool raising = wanted.value_or(UINT64_MAX) > current.value_or(UINT64_MAX);
    if (!raising) set(group, "memory.limit_in_bytes", value);
    if (place.counts_swap) set(group, "memory.memsw.limit_in_bytes", value);
    if (raising) set(group, "memory.limit_in_bytes", value);
    set(group, "memory.swappiness", "0");
    // A group inherits a disabled OOM killer, and would then hang at its limit.
    set(group, "memory.oom_control", "0");
    plan_.oom_file = group + "/memory.oom_control";
  }

  void limit_processes(const CgroupPlace& place, std::optional<uint64_t> wanted) {
    set(use_group(place), "pids.max", wanted ? concat(*wanted) : "max");
  }

  void limit_cpu(const CgroupPlace& place, std::optional<uint64_t> millis) {
    const std::string group = use_group(place);
    const std::string quota = concat(millis.value_or(0) * kCpuPeriodMicroseconds / 1000);
    if (place.version == 2) {
      set(group, "cpu.max", concat(millis ? quota : "max", " ", kCpuPeriodMicroseconds));
    } else {
      set(group, "cpu.cfs_period_us", concat(kCpuPeriodMicroseconds));
      set(group, "cpu.cfs_quota_us", millis ? quota : "-1");
    }
  }

 private:
  std::string use_group(const CgroupPlace& place) {
    std::string group = concat(place.directory, "/", plan_.sandbox);
    if (std::ranges::count(plan_.groups, group) == 0) {
      plan_.groups.push_back(group);
      // On v1 a thread that moves itself through `tasks` avoids a lock that waits for every CPU.
      plan_.join_files.push_back(group + (place.version == 2 ? "/cgroup.procs" : "/tasks"));
    }
    return group;
  }

  void set(const std::string& group, std::string_view file, std::string value) {
    plan_.settings.emplace_back(step::WriteSetting{concat(group, "/", file), std::move(value)});
  }

  LimitPlan plan_;
};

Result<> check_limit(std::string_view key, bool asked, const CgroupPlace& place) {
  if (!asked || place.usable()) return {};
  return fail(Code::unenforceable, concat("limits.", key, " cannot be enforced: ", place.problem),
              concat("remove the limit, or ", kCgroupFix));
}

}  // namespace

Result<> check_limits(const Limits& limits, const CgroupFacts& cgroups) {
  CARREL_CHECK(check_limit("memory", limits.memory_bytes.has_value(), cgroups.memory));
  CARREL_CHECK(check_limit("processes", limits.processes.has_value(), cgroups.pids));
  return check_limit("cpus", limits.cpu_millis.has_value(), cgroups.cpu);
}

Result<> check_machine(const Limits& limits, const Image& image, const MachineFacts& machine) {
  if (limits.disk_bytes && !machine.volume_problem.empty()) {
    return fail(Code::unenforceable,
                concat("limits.disk cannot be enforced: ", machine.volume_problem),
                "remove the limit, or run the daemon as root, with loop devices and e2fsprogs");
  }
  if (!image.usr_layers.empty() && machine.usr == UsrAccess::read_only) {
    return fail(Code::image_unavailable,
                "the image changes the host's /usr, which other mounts make read-only here",
                "use an image that does not start from 'host'");
  }
  return check_limits(limits, machine.cgroups);
}

Result<LimitPlan> plan_limits(const std::string& sandbox, const Limits& current,
                              const Limits& wanted, const CgroupFacts& cgroups) {
  CARREL_CHECK(check_limits(wanted, cgroups));
  LimitPlanner planner(sandbox);
  if (current.memory_bytes || wanted.memory_bytes) {
    planner.limit_memory(cgroups.memory, current.memory_bytes, wanted.memory_bytes);
  }
  if (current.processes || wanted.processes)
    planner.limit_processes(cgroups.pids, wanted.processes);
  if (current.cpu_millis || wanted.cpu_millis) planner.limit_cpu(cgroups.cpu, wanted.cpu_millis);
  return std::move(planner).plan();
}

}  // namespace carrel
