#include "model/plan/diagnosis.h"

#include <utility>

#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/plan/default_limits.h"

namespace carrel {
namespace {

std::string_view fix_user_namespaces(const NamespaceSettings& settings) {
  if (settings.none_allowed) return "sudo sysctl user.max_user_namespaces=15000";
  if (settings.unprivileged_clone_off) return "sudo sysctl kernel.unprivileged_userns_clone=1";
  if (settings.apparmor_restricts) {
    return "AppArmor restricts user namespaces here. Install Carrel's .deb, which loads a profile "
           "for it, or see 'AppArmor' in docs/install.md";
  }
  return "the kernel needs CONFIG_USER_NS. In a container, the engine's seccomp and AppArmor "
         "profiles must allow user namespaces";
}

std::string_view fix_for(std::string_view name, const NamespaceSettings& settings) {
  if (name == feature::kUserNamespaces) return fix_user_namespaces(settings);
  if (name == feature::kOtherNamespaces) {
    return "raise whichever count is 0 in: sysctl -a -r 'user.max_.*_namespaces'";
  }
  if (name == feature::kMounts) return "use Linux 5.15 or later, outside a chroot";
  if (name == feature::kProc) {
    return "parts of /proc are covered here, as in a container; start the container with an "
           "unmasked /proc (Docker: --security-opt systempaths=unconfined)";
  }
  if (name == feature::kOverlay) {
    return "set CARREL_HOME to a folder on ext4, xfs or btrfs (not NFS, FUSE or another overlay), "
           "and check that the module is loaded: sudo modprobe overlay";
  }
  return "use a kernel with CONFIG_SECCOMP_FILTER";
}

}  // namespace

std::string_view verdict_name(Finding::Verdict verdict) {
  switch (verdict) {
    case Finding::Verdict::ok:
      return "ok";
    case Finding::Verdict::limited:
      return "limited";
    case Finding::Verdict::failed:
      return "failed";
  }
  std::unreachable();
}

Finding diagnose_feature(std::string_view name, std::string problem,
                         const NamespaceSettings& settings) {
  if (problem.empty()) return {.name = std::string(name)};
  if (name == feature::kSeccompListener)
    return {std::string(name), Finding::Verdict::limited,
            concat("mounts and network rules are refused: ", problem), std::string(kListenerFix)};
  return {.name = std::string(name),
          .verdict = Finding::Verdict::failed,
          .detail = std::move(problem),
          .fix = std::string(fix_for(name, settings))};
}

Finding diagnose_room(std::span<const Ceiling> ceilings) {
  constexpr uint64_t kPlenty = 2000;
  Finding finding{.name = "room for sandboxes"};
  const auto lowest = std::ranges::min_element(ceilings, {}, &Ceiling::sandboxes);
  if (lowest == ceilings.end()) return finding;
  finding.detail =
      concat("about ", lowest->sandboxes(), " idle ones at once, memory aside: ", lowest->name,
             " is ", lowest->limit);
  if (lowest->sandboxes() >= kPlenty) return finding;
  finding.verdict = Finding::Verdict::limited;
  finding.fix = "for more, " + lowest->fix;
  return finding;
}

Finding diagnose_default_limits(const MachineFacts& facts) {
  const Limits limits = default_limits(facts.size);
  const CgroupFacts& cgroups = facts.cgroups;
  Finding finding{.name = "default limits",
                  .detail = concat(format_size(limits.memory_bytes.value_or(0)), " of memory and ",
                                   limits.processes.value_or(0), " processes for each sandbox")};
  if (!cgroups.memory.usable())
    finding.detail +=
        "; with no cgroup, a watchdog enforces memory: a sandbox can pass the limit for a moment, "
        "and memory that no process maps is counted only in /dev/shm";
  if (!cgroups.pids.usable())
    finding.detail += "; processes are counted for each user of a sandbox";
  if (!cgroups.cpu.usable()) finding.detail += "; a sandbox with more processes gets more CPU";
  if (cgroups.memory.usable() && cgroups.pids.usable()) return finding;
  finding.verdict = Finding::Verdict::limited;
  finding.fix = kCgroupFix;
  return finding;
}

Finding diagnose_users(const HostIds& ids) {
  if (ids.whole_range) return {.name = "separate users"};
  return {"separate users", Finding::Verdict::limited,
          "the daemon has one host id, so root's changes of user and owner are emulated: packages "
          "install and servers start, but no account of a sandbox is protected from another",
          "only if they must be: run the daemon as root"};
}

Finding diagnose_usr(const MachineFacts& facts) {
  if (facts.usr != UsrAccess::read_only) return {.name = "writable /usr"};
  return {"writable /usr", Finding::Verdict::limited,
          "/usr is read-only inside, because other file systems are mounted beneath it",
          "install into /opt or ~/.local instead, or use another image than 'host'"};
}

}  // namespace carrel
