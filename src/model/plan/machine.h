#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/fields.h"
#include "lib/base/result.h"

namespace carrel {

// Where a root daemon puts a sandbox's ids 0 to 65535. Neither useradd nor systemd hands out this
// block. Stored files carry these ids, so it is part of the state folder's format.
inline constexpr uint32_t kFirstHostId = 0x70000000;
inline constexpr uint32_t kIdCount = 65536;

// Maps a sandbox's user and group ids to host ids.
struct HostIds {
  // If true, the sandbox has a block of ids that no host user has. If false, it has only the
  // daemon's own ids.
  bool whole_range = false;
  uint32_t uid = 0;
  uint32_t gid = 0;
  CARREL_FIELDS(whole_range, uid, gid)

  uint32_t host_uid(uint32_t inside) const { return whole_range ? uid + inside : uid; }
  uint32_t host_gid(uint32_t inside) const { return whole_range ? gid + inside : gid; }
};

// Chooses from the daemon's ids and its /proc/self/uid_map. No choice maps a sandbox's id to the
// host's root.
Result<HostIds> choose_host_ids(uint32_t uid, uint32_t gid, std::string_view uid_map);
// choose_host_ids() for this process.
Result<HostIds> own_host_ids();

enum class UsrAccess : uint8_t {
  writable,
  // The files belong to a host id that the sandbox lacks, so overlayfs cannot copy them up.
  mirrored,
  // Other file systems are mounted beneath /usr, and an overlay would hide them.
  read_only,
};

enum class Controller : uint8_t { memory, pids, cpu, cpuset, cpuacct };
std::string_view controller_name(Controller controller);

// The folder in which one controller's cgroups are made, or the reason that there is none.
struct CgroupPlace {
  int version = 0;
  std::string directory;
  std::string problem;
  // Whether the kernel counts swap; without that, swap would be a way round the memory limit.
  bool counts_swap = false;
  bool usable() const { return version != 0 && problem.empty(); }
};

// Where the cgroups of each controller are made.
struct CgroupFacts {
  CgroupPlace memory;
  CgroupPlace pids;
  CgroupPlace cpu;
  // On cgroup v1, Java sees no limit unless these two controllers are mounted too. Each is a file
  // of the daemon's own group, or empty.
  std::string cpuset_file;
  std::string cpuacct_file;
};

inline constexpr std::string_view kCgroupFix =
    "give the daemon a cgroup of its own: "
    "systemd-run --user --scope -p Delegate=yes carrel serve (as root, leave out --user)";

inline constexpr std::string_view kListenerFix =
    "a process can have one seccomp listener, and something around Carrel holds it: on WSL2, "
    "take networkingMode=mirrored out of .wslconfig and run `wsl --shutdown`; in a container, turn "
    "off the engine's interception of system calls";

// When the host runs out of memory, the kernel kills a sandbox's processes before the user's own,
// and those of the largest sandbox before any other's.
inline constexpr uint32_t kOomScoreOfSandbox = 500;
inline constexpr uint32_t kOomScoreOfLargestSandbox = 1000;

// What the daemon can have: the machine's resources, or less if it runs under limits itself.
struct MachineSize {
  uint64_t memory_bytes = 0;
  uint64_t processes = 0;
  // Zero on a kernel without inotify.
  uint64_t inotify_instances = 0;
  uint64_t inotify_watches = 0;
};

// Everything about the machine that a plan depends on.
struct MachineFacts {
  MachineSize size;
  HostIds ids;
  UsrAccess usr = UsrAccess::mirrored;
  // /bin, /lib and the like, where they are real folders and not links into /usr.
  std::vector<std::string> system_folders;
  bool has_key_list = false;  // /proc/keys
  bool has_cpu_view = false;
  bool has_package_lists = false;
  // The daemon's own value. Only a privileged process could set a lower one.
  uint32_t oom_score_adj = 0;
  CgroupFacts cgroups;
  // Why a disk cannot have a file system of its own, which limits.disk needs. Empty if it can.
  std::string volume_problem;
};

// One line of /proc/self/mountinfo.
struct MountEntry {
  std::string root;
  std::string point;
  std::string type;
  std::string options;
  std::string id;
  std::string device;
  bool is_writable = false;
};
std::vector<MountEntry> parse_mountinfo(std::string_view text);

// Finds the folder of this process's own cgroup for a controller. `own_cgroups` is the text of
// /proc/self/cgroup. A v1 hierarchy that has the controller is preferred to the v2 tree.
CgroupPlace find_own_cgroup(Controller controller, const std::vector<MountEntry>& mounts,
                            std::string_view own_cgroups);

// Whether `path` is `folder` or lies beneath it.
bool is_within(std::string_view path, std::string_view folder);

}  // namespace carrel
