#include "model/plan/limit_plan.h"

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/default_limits.h"

namespace carrel {
namespace {

constexpr uint64_t kCpuPeriodMicroseconds = 100'000;
constexpr std::string_view kDefaultGroupSuffix = ".default";
// The guest is in the default group, and must be able to start a call when the workloads have
// reached their own limit.
constexpr uint64_t kProcessesForCalls = 256;

class LimitPlanner {
 public:
  explicit LimitPlanner(const std::string& sandbox, std::string_view suffix = {})
      : group_name_(concat(sandbox, suffix)) {
    plan_.sandbox = sandbox;
  }
  LimitPlan plan() && { return std::move(plan_); }

  void limit_memory(const CgroupPlace& place, std::optional<uint64_t> current,
                    std::optional<uint64_t> wanted) {
    const std::string group = use_group(place, Controller::memory);
    plan_.oom_file = oom_file_of(group, place);
    if (place.version == 2) {
      set(group, "memory.max", wanted ? concat(*wanted) : "max");
      if (place.counts_swap) set(group, "memory.swap.max", wanted ? "0" : "max");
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
  }

  void limit_processes(const CgroupPlace& place, std::optional<uint64_t> wanted) {
    set(use_group(place, Controller::pids), "pids.max", wanted ? concat(*wanted) : "max");
  }

  void limit_cpu(const CgroupPlace& place, std::optional<uint64_t> millis) {
    const std::string group = use_group(place, Controller::cpu);
    const std::string quota = concat(millis.value_or(0) * kCpuPeriodMicroseconds / 1000);
    if (place.version == 2) {
      set(group, "cpu.max", concat(millis ? quota : "max", " ", kCpuPeriodMicroseconds));
    } else {
      set(group, "cpu.cfs_period_us", concat(kCpuPeriodMicroseconds));
      set(group, "cpu.cfs_quota_us", millis ? quota : "-1");
    }
  }

  // Groups of equal weight share the CPUs evenly, however many processes each has.
  void share_cpu(const CgroupPlace& place) { use_group(place, Controller::cpu); }

 private:
  std::string use_group(const CgroupPlace& place, Controller controller) {
    std::string group = concat(place.directory, "/", group_name_);
    if (std::ranges::count(plan_.groups, group) == 0) {
      plan_.groups.push_back(group);
      plan_.views.push_back({group, place.version == 2
                                        ? std::string(kCgroupView)
                                        : concat(kCgroupView, "/", controller_name(controller))});
      // On v1 a thread that moves itself through `tasks` avoids a lock that waits for every CPU.
      plan_.join_files.push_back(group + (place.version == 2 ? "/cgroup.procs" : "/tasks"));
    }
    return group;
  }

  void set(const std::string& group, std::string_view file, std::string value) {
    plan_.settings.emplace_back(step::WriteSetting{concat(group, "/", file), std::move(value)});
  }

  std::string group_name_;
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
  if (current.memory_bytes || wanted.memory_bytes ||
      (wanted.lifts_memory && cgroups.memory.usable()))
    planner.limit_memory(cgroups.memory, current.memory_bytes, wanted.memory_bytes);
  if (current.processes || wanted.processes || (wanted.lifts_processes && cgroups.pids.usable()))
    planner.limit_processes(cgroups.pids, wanted.processes);
  if (current.cpu_millis || wanted.cpu_millis) planner.limit_cpu(cgroups.cpu, wanted.cpu_millis);
  LimitPlan plan = std::move(planner).plan();
  if (plan.views.empty()) return plan;
  // One file of each is enough, and shows nothing of the host's other groups.
  for (const std::string& file : {cgroups.cpuset_file, cgroups.cpuacct_file}) {
    if (!file.empty()) plan.views.push_back({file, concat(kCgroupView, "/", name_of(file))});
  }
  return plan;
}

Limits cgroup_defaults(const MachineFacts& machine) {
  Limits limits = default_limits(machine.size);
  if (!machine.cgroups.memory.usable()) limits.memory_bytes.reset();
  if (!machine.cgroups.pids.usable()) limits.processes.reset();
  return limits;
}

GuestLimits guest_limits(const Limits& asked, const MachineFacts& machine) {
  const bool is_default = !asked.processes && !asked.lifts_processes;
  return {is_default ? default_limits(machine.size).processes.value_or(0) : 0, asked.guards_disk()};
}

LimitPlan plan_default_limits(const std::string& sandbox, const MachineFacts& machine) {
  const Limits limits = cgroup_defaults(machine);
  LimitPlanner planner(sandbox, kDefaultGroupSuffix);
  if (limits.memory_bytes) planner.limit_memory(machine.cgroups.memory, {}, limits.memory_bytes);
  if (limits.processes)
    planner.limit_processes(
        machine.cgroups.pids,
        *limits.processes + std::min(kProcessesForCalls, *limits.processes / 4));
  if (machine.cgroups.cpu.usable()) planner.share_cpu(machine.cgroups.cpu);
  LimitPlan plan = std::move(planner).plan();
  plan.guest = guest_limits({}, machine);
  return plan;
}

std::vector<step::WriteSetting> plan_total_limits(const MachineFacts& machine) {
  const MachineSize& size = machine.size;
  const CgroupPlace& memory = machine.cgroups.memory;
  std::vector<step::WriteSetting> settings;
  // The watchdog keeps the reserves, and these limits are for when it is late. If both acted at
  // once, the kernel would kill a second process while the first was still giving its memory back.
  if (memory.usable())
    settings.push_back(
        {memory.directory + (memory.version == 2 ? "/memory.max" : "/memory.limit_in_bytes"),
         concat(size.memory_bytes - (memory_reserve(size.memory_bytes) / 4))});
  if (machine.cgroups.pids.usable())
    settings.push_back({machine.cgroups.pids.directory + "/pids.max",
                        concat(size.processes - (process_reserve(size.processes) / 4))});
  return settings;
}

std::vector<std::string> memory_groups(const std::string& sandbox, const CgroupPlace& place) {
  if (!place.usable()) return {};
  const std::string own = concat(place.directory, "/", sandbox);
  return {concat(own, kDefaultGroupSuffix), own};
}

std::string oom_file_of(const std::string& group, const CgroupPlace& place) {
  return group + (place.version == 2 ? "/memory.events" : "/memory.oom_control");
}

}  // namespace carrel
