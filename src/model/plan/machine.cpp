#include "model/plan/machine.h"

#include <unistd.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

// The kernel writes a space in a path as \040.
std::string unescape_octal(std::string_view field) {
  std::string out;
  for (size_t i = 0; i < field.size(); ++i) {
    if (field[i] == '\\' && i + 3 < field.size()) {
      out += static_cast<char>(((field[i + 1] - '0') * 64) + ((field[i + 2] - '0') * 8) +
                               (field[i + 3] - '0'));
      i += 3;
    } else {
      out += field[i];
    }
  }
  return out;
}

bool lists(std::string_view comma_separated, std::string_view word) {
  return std::ranges::count(split(comma_separated, ','), word) > 0;
}

}  // namespace

Result<HostIds> choose_host_ids(uint32_t uid, uint32_t gid, std::string_view uid_map) {
  if (uid != 0 && gid != 0) return HostIds{.whole_range = false, .uid = uid, .gid = gid};
  bool is_real_root = true;
  for (const std::string_view line : split(uid_map, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() != 3) continue;
    const uint64_t first = parse_unsigned(fields[0]).value_or(0);
    const uint64_t count = parse_unsigned(fields[2]).value_or(0);
    if (uid == 0 && first <= kFirstHostId && first + count >= kFirstHostId + kIdCount) {
      return HostIds{.whole_range = true, .uid = kFirstHostId, .gid = kFirstHostId};
    }
    if (first == 0 && fields[1] != "0") is_real_root = false;
  }
  // Root of an unprivileged container is an ordinary user to the kernel.
  if (!is_real_root) return HostIds{.whole_range = false, .uid = uid, .gid = gid};
  return fail(Code::unenforceable, "a sandbox would have to run with root's user or group id",
              "run Carrel as an ordinary user whose primary group is not root");
}

Result<HostIds> own_host_ids() {
  CARREL_TRY(const std::string uid_map, read_file("/proc/self/uid_map"));
  return choose_host_ids(::geteuid(), ::getegid(), uid_map);
}

std::string_view controller_name(Controller controller) {
  switch (controller) {
    case Controller::memory:
      return "memory";
    case Controller::pids:
      return "pids";
    case Controller::cpu:
      return "cpu";
    case Controller::cpuset:
      return "cpuset";
    case Controller::cpuacct:
      return "cpuacct";
  }
  std::unreachable();
}

std::vector<MountEntry> parse_mountinfo(std::string_view text) {
  std::vector<MountEntry> mounts;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 3) continue;
    mounts.push_back({.root = unescape_octal(fields[3]),
                      .point = unescape_octal(fields[4]),
                      .type = std::string(dash[1]),
                      .options = std::string(fields.back()),
                      .id = std::string(fields[0]),
                      .device = std::string(fields[2]),
                      .is_writable = fields[5].starts_with("rw")});
  }
  return mounts;
}

CgroupPlace find_own_cgroup(Controller controller, const std::vector<MountEntry>& mounts,
                            std::string_view own_cgroups) {
  const std::string_view name = controller_name(controller);
  CgroupPlace place;
  std::string_view own;
  for (const std::string_view line : split(own_cgroups, '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (lists(controllers, name) || (controllers.empty() && place.version == 0)) {
      place.version = controllers.empty() ? 2 : 1;
      own = line.substr(second + 1);
    }
  }
  for (const MountEntry& mount : mounts) {
    const bool fits = place.version == 2 ? mount.type == "cgroup2"
                                         : mount.type == "cgroup" && lists(mount.options, name);
    if (place.version == 0 || !fits || !is_within(own, mount.root)) continue;
    place.directory = concat(mount.point, own.substr(mount.root == "/" ? 0 : mount.root.size()));
    if (place.directory.ends_with('/')) place.directory.pop_back();
    return place;
  }
  place.problem = concat("no cgroup file system with the ", name, " controller is mounted");
  return place;
}

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (folder.ends_with('/') || path.size() == folder.size() || path[folder.size()] == '/');
}

}  // namespace carrel
