#include "backends/namespaces/cgroups.h"

#include <sys/stat.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::local {
namespace {

constexpr std::string_view kDaemonSuffix = ".daemon";

// rmdir fails on a cgroup that still has processes, so this cannot harm a running sandbox.
void remove_children(const std::string& group) {
  for (const std::string& name : names_in(group)) {
    ::rmdir(resolve_against(group, name).c_str());
  }
}

void remove_group(const std::string& group) {
  remove_children(group);
  ::rmdir(group.c_str());
}

bool file_lists(const std::string& path, std::string_view word) {
  const std::string words = read_file(path).value_or("");
  return std::ranges::count(split(trim(words), ' '), word) > 0;
}

}  // namespace

Cgroups::Cgroups(const std::string& folder)
    : record_(folder + "/cgroups"),
      name_("carrel-" + stable_hash(absolute_path(folder).value_or(folder))) {
  // The earlier daemon may have run in a different cgroup, so its groups are found through the
  // record file.
  const std::string earlier = read_file(record_).value_or("");
  for (const std::string_view group : split(earlier, '\n')) {
    if (name_of(group).starts_with("carrel-")) remove_group(std::string(group));
  }
  const auto mounts = parse_mountinfo(read_file("/proc/self/mountinfo").value_or(""));
  const std::string own = read_file("/proc/self/cgroup").value_or("");
  facts_.memory = claim(Controller::memory, find_own_cgroup(Controller::memory, mounts, own));
  facts_.pids = claim(Controller::pids, find_own_cgroup(Controller::pids, mounts, own));
  facts_.cpu = claim(Controller::cpu, find_own_cgroup(Controller::cpu, mounts, own));
  const auto file_of = [&](Controller controller, std::string_view name) {
    const CgroupPlace place = find_own_cgroup(controller, mounts, own);
    const std::string path = resolve_against(place.directory, name);
    return place.usable() && place.version == 1 && exists(path) ? path : "";
  };
  facts_.cpuset_file = file_of(Controller::cpuset, "cpuset.cpus");
  facts_.cpuacct_file = file_of(Controller::cpuacct, "cpuacct.usage");
}

Cgroups::~Cgroups() {
  remove_sandbox_groups();
  if (!vacated_.empty()) {
    // Restore the daemon's original cgroup, so that another daemon can be started in it.
    const std::string group = resolve_against(vacated_, name_);
    for (const std::string& controller : enabled_) {
      std::ignore = write_setting(group + "/cgroup.subtree_control", "-" + controller);
      std::ignore = write_setting(vacated_ + "/cgroup.subtree_control", "-" + controller);
    }
    std::ignore = write_setting(vacated_ + "/cgroup.procs", "0");
  }
  for (const std::string& group : groups_) remove_group(group);
  if (std::ranges::none_of(groups_, exists)) ::unlink(record_.c_str());
}

void Cgroups::remove_sandbox_groups() const {
  for (const std::string& group : groups_) remove_children(group);
}

CgroupPlace Cgroups::claim(Controller controller, CgroupPlace own) {
  if (!own.usable()) return own;
  const std::string group = resolve_against(own.directory, name_);
  Result<> claimed = make_group(group);
  if (claimed && own.version == 2) claimed = delegate(controller, own.directory, group);
  own.directory = group;
  if (!claimed) own.problem = claimed.error().message;
  own.counts_swap =
      exists(group + (own.version == 2 ? "/memory.swap.max" : "/memory.memsw.limit_in_bytes"));
  if (claimed && controller == Controller::memory && !own.counts_swap &&
      split(read_file("/proc/swaps").value_or(""), '\n').size() > 1 && own.version == 2) {
    own.problem = "swap is on, and the kernel does not count it (boot with swapaccount=1)";
  }
  return own;
}

Result<> Cgroups::make_group(const std::string& group) {
  if (groups_.contains(group)) return {};
  if (::access(parent_of(group).c_str(), W_OK) != 0) {
    return fail(Code::unenforceable,
                concat("the daemon's cgroup ", quote(parent_of(group)), " is not delegated to it"));
  }
  // The group is recorded before it is created, so that a crash cannot leave an unrecorded group.
  groups_.insert(group);
  CARREL_CHECK(replace_file(record_, join(groups_, "\n"), 0600));
  if (::mkdir(group.c_str(), 0755) == 0 || errno == EEXIST) return {};
  auto error = fail_errno("make the cgroup", group);
  groups_.erase(group);
  return error;
}

Result<> Cgroups::delegate(Controller controller, const std::string& own,
                           const std::string& group) {
  const std::string name(controller_name(controller));
  if (!file_lists(own + "/cgroup.controllers", name)) {
    return fail(Code::unenforceable, concat("the daemon's cgroup ", quote(own),
                                            " was not given the ", name, " controller"));
  }
  // On cgroup v2, only the root group may both hold processes and enable controllers for its
  // children.
  const bool is_top = !exists(own + "/cgroup.type");
  if (!is_top && vacated_.empty()) {
    CARREL_TRY(const std::string members, read_file(own + "/cgroup.procs"));
    if (trim(members) != concat(::getpid())) {
      return fail(Code::unenforceable,
                  concat("the daemon shares its cgroup ", quote(own), " with other processes"));
    }
    // Beside the sandboxes' group, so that their total limits leave the daemon out.
    const std::string leaf = concat(group, kDaemonSuffix);
    CARREL_CHECK(make_group(leaf));
    CARREL_CHECK(write_setting(leaf + "/cgroup.procs", "0"));
    vacated_ = own;
  }
  if (!file_lists(own + "/cgroup.subtree_control", name)) {
    CARREL_CHECK(write_setting(own + "/cgroup.subtree_control", "+" + name));
    enabled_.insert(name);
  }
  return write_setting(group + "/cgroup.subtree_control", "+" + name);
}

}  // namespace carrel::local
