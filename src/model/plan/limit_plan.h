#pragma once

#include "model/plan/plan.h"

// Plans the cgroups that enforce a sandbox's limits.
namespace carrel {

// Whether the machine can enforce the limits, and mount the image.
Result<> check_machine(const Limits& limits, const Image& image, const MachineFacts& machine);
Result<> check_limits(const Limits& limits, const CgroupFacts& cgroups);
// Moves the workloads to groups of their own, outside the guest's. `current` is what those have.
Result<LimitPlan> plan_limits(const std::string& sandbox, const Limits& current,
                              const Limits& wanted, const CgroupFacts& cgroups);
// The guest starts in the group with the default limits, and its children inherit that group,
// because joining a cgroup takes milliseconds on v2. This function and the next leave out what no
// cgroup can enforce here.
LimitPlan plan_default_limits(const std::string& sandbox, const MachineFacts& machine);
// The settings of the groups that hold all sandboxes' groups.
std::vector<step::WriteSetting> plan_total_limits(const MachineFacts& machine);
// The defaults that a cgroup can enforce here.
Limits cgroup_defaults(const MachineFacts& machine);
GuestLimits guest_limits(const Limits& asked, const MachineFacts& machine);
// The folders of a sandbox's two memory groups, either of which may be missing.
std::vector<std::string> memory_groups(const std::string& sandbox, const CgroupPlace& place);
std::string oom_file_of(const std::string& group, const CgroupPlace& place);

}  // namespace carrel
