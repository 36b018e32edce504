#include "model/plan/plan.h"

#include <sched.h>

#include "model/plan/diagnosis.h"
#include "model/plan/limit_plan.h"
#include "support.h"

namespace carrel {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

constexpr std::string_view kWholeMap = "         0          0 4294967295\n";

std::vector<std::string> described(const std::vector<Step>& steps) {
  std::vector<std::string> lines(steps.size());
  std::ranges::transform(steps, lines.begin(), describe);
  return lines;
}

template <class T>
std::vector<T> steps_of(const std::vector<Step>& steps) {
  std::vector<T> found;
  for (const Step& step : steps) {
    if (const T* one = std::get_if<T>(&step)) found.push_back(*one);
  }
  return found;
}

std::vector<MachineFacts> every_machine() {
  std::vector<MachineFacts> machines;
  for (const uint32_t id : {0U, 1234U}) {
    for (const UsrAccess usr : {UsrAccess::writable, UsrAccess::mirrored, UsrAccess::read_only}) {
      machines.push_back({.ids = must(choose_host_ids(id, id, kWholeMap)),
                          .usr = usr,
                          .system_folders = {"/bin"}});
    }
  }
  return machines;
}

TEST(HostIds, NeverIncludeTheHostsRoot) {
  EXPECT_EQ(must(choose_host_ids(0, 0, kWholeMap)).host_uid(0), kFirstHostId);
  EXPECT_EQ(must(choose_host_ids(1234, 99, kWholeMap)).host_uid(0), 1234U);
  EXPECT_FALSE(must(choose_host_ids(0, 0, "0 100000 65536\n")).whole_range);
  EXPECT_THAT(outcome(choose_host_ids(0, 0, "0 0 65536\n")), HasSubstr("unenforceable"));
  EXPECT_THAT(outcome(choose_host_ids(1234, 0, kWholeMap)), HasSubstr("unenforceable"));
}

TEST(Plan, IsolatesOnEveryMachine) {
  for (const MachineFacts& machine : every_machine()) {
    const Plan plan = plan_sandbox({.sandbox = "s", .host_image = "i"}, machine);
    EXPECT_EQ(plan.namespaces | steps_of<step::Unshare>(plan.early).at(0).namespaces,
              uint64_t{CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                       CLONE_NEWUTS | CLONE_NEWCGROUP});
    EXPECT_NE(split(plan.uid_map, ' ').at(1), "0");
    const auto steps = described(plan.inside);
    EXPECT_THAT(steps, Contains("enter the new root"));
    EXPECT_THAT(std::vector(steps.end() - 2, steps.end()),
                ElementsAre("load the seccomp filter", HasSubstr("execute")));
    for (const step::Bind& bind : steps_of<step::Bind>(plan.inside)) {
      EXPECT_TRUE(bind.read_only || bind.source.starts_with("/dev/")) << bind.source;
    }
  }
}

TEST(Plan, SkipsSyncingOnlyForFilesThatAreThrownAway) {
  const auto root_options = [](const SandboxLayout& sandbox_layout) {
    return steps_of<step::Mount>(plan_sandbox(sandbox_layout, every_machine()[0]).inside)
        .at(0)
        .options;
  };
  EXPECT_THAT(root_options({"s", Keep::discard, "", "i"}),
              testing::AllOf(HasSubstr("upperdir=scratch/s/"), HasSubstr("volatile")));
  EXPECT_THAT(root_options({"s", Keep::keep, "", "i"}),
              testing::AllOf(HasSubstr("upperdir=disks/s/"), Not(HasSubstr("volatile"))));
  EXPECT_THAT(root_options({"s", Keep::keep, "old", "i"}),
              testing::AllOf(HasSubstr("upperdir=disks/old/"), Not(HasSubstr("volatile"))));
}

CgroupFacts cgroups(int version) {
  const auto place = [version](const char* v1) {
    return CgroupPlace{
        .version = version, .directory = version == 1 ? v1 : "/cg", .counts_swap = true};
  };
  return {place("/memory"), place("/pids"), place("/cpu")};
}

TEST(LimitPlan, OnVersion2UsesOneGroup) {
  const LimitPlan plan = must(plan_limits("s", {}, {1 << 30, 64, 500}, cgroups(2)));
  EXPECT_THAT(plan.join_files, ElementsAre("/cg/s/cgroup.procs"));
  EXPECT_EQ(plan.oom_file, "/cg/s/memory.events");
  EXPECT_THAT(
      described(plan.settings),
      ElementsAre("write 1073741824 to /cg/s/memory.max", "write 0 to /cg/s/memory.swap.max",
                  "write 64 to /cg/s/pids.max", "write 50000 100000 to /cg/s/cpu.max"));
}

TEST(LimitPlan, OnVersion1KeepsTheSwapLimitAboveTheOther) {
  const auto first_write = [](Limits from, Limits to) {
    return described(must(plan_limits("s", from, to, cgroups(1))).settings).at(0);
  };
  EXPECT_EQ(first_write({}, {100}), "write 100 to /memory/s/memory.limit_in_bytes");
  EXPECT_EQ(first_write({100}, {200}), "write 200 to /memory/s/memory.memsw.limit_in_bytes");
  EXPECT_EQ(first_write({100}, {}), "write -1 to /memory/s/memory.memsw.limit_in_bytes");
}

TEST(LimitPlan, RefusesOnlyWhatWasAskedForAndCannotBeHad) {
  CgroupFacts facts = cgroups(2);
  facts.cpu.problem = "no controller";
  EXPECT_TRUE(check_limits({.memory_bytes = 1 << 30}, facts));
  EXPECT_THAT(outcome(check_limits({.cpu_millis = 1000}, facts)),
              HasSubstr("unenforceable: limits.cpus cannot be enforced: no controller"));
}

TEST(OwnCgroup, IsFoundOnEachKindOfSystem) {
  const std::string v2 = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
  const std::string v1 = "31 1 0:27 /docker/a /my\\040groups rw - cgroup cgroup rw,cpu,cpuacct\n";
  const auto find = [](Controller controller, const std::string& mounts, const char* own) {
    const CgroupPlace place = find_own_cgroup(controller, parse_mountinfo(mounts), own);
    return place.usable() ? concat(place.version, " ", place.directory) : "none";
  };
  EXPECT_EQ(find(Controller::memory, v2, "0::/user.slice/a:b.scope\n"),
            "2 /sys/fs/cgroup/user.slice/a:b.scope");
  EXPECT_EQ(find(Controller::memory, v2, "0::/\n"), "2 /sys/fs/cgroup");
  EXPECT_EQ(find(Controller::cpu, v2 + v1, "3:cpu,cpuacct:/docker/a/x\n0::/\n"), "1 /my groups/x");
  EXPECT_EQ(find(Controller::cpu, v1, "3:cpu,cpuacct:/docker/ab\n"), "none");
  EXPECT_EQ(find(Controller::pids, v1, "3:cpu,cpuacct:/docker/a\n"), "none");
}

TEST(Diagnosis, NamesTheSettingThatIsInTheWay) {
  const auto fix = [](NamespaceSettings settings) {
    return diagnose_feature(feature::kUserNamespaces, "no", settings).fix;
  };
  EXPECT_THAT(fix({.apparmor_restricts = true}), HasSubstr("AppArmor restricts"));
  EXPECT_THAT(fix({.unprivileged_clone_off = true}), HasSubstr("unprivileged_userns_clone=1"));
  EXPECT_THAT(fix({.none_allowed = true}), HasSubstr("max_user_namespaces"));
}

}  // namespace
}  // namespace carrel
