#include "backends/namespaces/host_facts.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "backends/namespaces/resource_meters.h"
#include "backends/namespaces/volume.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"
#include "model/plan/system_folders.h"

namespace carrel::local {
namespace {

std::string setting(const std::string& path) {
  return std::string(trim(read_file(path).value_or("")));
}

// Overlayfs accepts an id-mapped lower layer from Linux 5.19 on.
bool overlay_takes_shifted_layers() {
  utsname names{};
  ::uname(&names);
  const auto parts = split(names.release, '.');
  if (parts.size() < 2) return false;
  const std::string_view minor = parts[1].substr(0, parts[1].find_first_not_of("0123456789"));
  return std::pair(parse_unsigned(parts[0]).value_or(0), parse_unsigned(minor).value_or(0)) >=
         std::pair<uint64_t, uint64_t>(5, 19);
}

MachineSize measure_machine() {
  const auto number = [](const std::string& path) { return parse_unsigned(setting(path)); };
  // A user namespace's own limits read as very large, though those above it still hold.
  const auto inotify = [&](std::string_view what) {
    return std::min(number(concat("/proc/sys/user/max_inotify_", what)).value_or(0),
                    number(concat("/proc/sys/fs/inotify/max_user_", what)).value_or(0));
  };
  return {MemoryMeter().total(), ProcessMeter().total(), inotify("instances"), inotify("watches")};
}

}  // namespace

Result<MachineFacts> gather_host_facts(const std::string& folder) {
  MachineFacts facts{.size = measure_machine()};
  CARREL_TRY(facts.ids, own_host_ids());

  for (const std::string_view name : kSystemFolders) {
    struct stat status{};
    if (::lstat(std::string(name).c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
      facts.system_folders.emplace_back(name);
    }
  }
  CARREL_TRY(const std::string home, absolute_path(parent_of(folder)));
  const auto holds_home = [&](std::string_view shared) { return is_within(home, shared); };
  if (holds_home("/usr") || std::ranges::any_of(facts.system_folders, holds_home)) {
    return fail(Code::unenforceable,
                concat("every sandbox could read the state folder ", quote(home)),
                "set CARREL_HOME to a folder outside /usr, /bin and /lib");
  }

  CARREL_TRY(const std::string mountinfo, read_file("/proc/self/mountinfo"));
  const auto beneath_usr = [](const MountEntry& mount) { return mount.point.starts_with("/usr/"); };
  if (std::ranges::any_of(parse_mountinfo(mountinfo), beneath_usr)) {
    facts.usr = UsrAccess::read_only;
  } else if (facts.ids.whole_range && overlay_takes_shifted_layers()) {
    facts.usr = UsrAccess::writable;
  }
  facts.volume_problem = find_volume_problem(facts.ids);
  facts.has_cpu_view = exists(concat(kCpuView, "/cpu"));
  facts.has_package_lists = exists(std::string(kHostPackageLists));
  facts.has_key_list = exists("/proc/keys");
  facts.oom_score_adj =
      static_cast<uint32_t>(parse_unsigned(setting("/proc/self/oom_score_adj")).value_or(0));
  return facts;
}

NamespaceSettings read_namespace_settings() {
  return {.apparmor_restricts =
              setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1",
          .unprivileged_clone_off = setting("/proc/sys/kernel/unprivileged_userns_clone") == "0",
          .none_allowed = setting("/proc/sys/user/max_user_namespaces") == "0"};
}

std::vector<Ceiling> read_ceilings(const HostIds& ids) {
  std::vector<Ceiling> ceilings;
  const auto add_file = [&](const std::string& path, Ceiling ceiling) {
    const auto limit = parse_unsigned(setting(path));
    ceiling.limit = limit.value_or(0);
    if (limit) ceilings.push_back(std::move(ceiling));
  };
  const auto add_sysctl = [&](std::string_view group, const std::string& key, uint64_t each) {
    const std::string name = concat(group, ".", key);
    add_file(concat("/proc/sys/", group, "/", key),
             {name, 0, each, concat("raise it with sysctl -w ", name, "=N")});
  };
  for (const std::string_view kind : {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}) {
    // With a single host id, each sandbox needs a second user namespace for its root user.
    const bool has_two = kind == "user" && !ids.whole_range;
    add_sysctl("user", concat("max_", kind, "_namespaces"), has_two ? 2 : 1);
  }
  add_sysctl("kernel", "pid_max", 1);
  add_sysctl("kernel", "threads-max", 1);

  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    ceilings.push_back(
        {"the daemon's limit on open files", limit.rlim_cur, 1,
         "raise the hard limit (ulimit -Hn, or LimitNOFILE=) and run `carrel stop`"});
  }
  if (::getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    ceilings.push_back({"the daemon's limit on processes", limit.rlim_cur, 1,
                        "raise it (ulimit -u, or LimitNPROC=) and run `carrel stop`"});
  }
  for (const std::string& group : groups_above_daemon(Controller::pids)) {
    add_file(group + "/pids.max",
             {group + "/pids.max", 0, 1, "raise it, as with systemd's TasksMax="});
  }
  return ceilings;
}

}  // namespace carrel::local
