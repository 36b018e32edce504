#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <array>
#include "lib/base/result.h"
#include "model/environment/accounts.h"
#include "model/environment/bundle.h"
#include "model/environment/environment.h"
#include "model/environment/sandbox_paths.h"
#include "model/plan/layout.h"
#include "model/plan/machine.h"

namespace carrel {

// The steps that the launcher can perform. Relative paths start at the local provider's folder, so
// no mount option ever holds a path that the user chose.
namespace step {

struct MakeFolder {
  std::string path;
  uint32_t mode = 0;
  CARREL_FIELDS(path, mode)
};
struct SetOwner {
  std::string path;
  uint32_t uid = 0;
  uint32_t gid = 0;
  CARREL_FIELDS(path, uid, gid)
};
struct MakeLink {
  std::string path;
  std::string target;
  CARREL_FIELDS(path, target)
};
// An empty file, for a single file to be bound onto.
struct MakeFile {
  std::string path;
  CARREL_FIELDS(path)
};
// Renames `from` to `to`. A missing `from` is not an error.
struct MoveAside {
  std::string from;
  std::string to;
  CARREL_FIELDS(from, to)
};
struct WriteSetting {
  std::string path;
  std::string value;
  CARREL_FIELDS(path, value)
};
struct Mount {
  std::string type;
  std::string target;
  uint64_t flags = 0;
  std::string options;
  CARREL_FIELDS(type, target, flags, options)
};
// Covers `target` with a read-only overlay of `layer` on it. An overlay reads its layers with the
// rights of whoever mounted it, and this one is mounted as a user who owns nothing.
struct CoverUnprivileged {
  std::string layer;
  std::string target;
  CARREL_FIELDS(layer, target)
};
// A recursive bind mount: it includes whatever is mounted beneath the source.
struct Bind {
  std::string source;
  std::string target;
  bool read_only = false;
  CARREL_FIELDS(source, target, read_only)
};
// Opens a cgroup while the launcher's own ids can still reach it. A sandbox may have started
// without it, so a missing source is no error.
struct OpenGroup {
  std::string source;
  CARREL_FIELDS(source)
};
// Shows such a cgroup, read-only.
struct BindGroup {
  std::string source;
  std::string target;
  CARREL_FIELDS(source, target)
};
// Binds a file or a folder within the new root, and makes the target as MoveMount does.
struct BindInside {
  std::string source;
  std::string target;
  CARREL_FIELDS(source, target)
};
// A read-only id-mapped mount, in which the host's ids appear as the sandbox's.
struct BindShifted {
  std::string source;
  std::string target;
  std::string id_map;
  CARREL_FIELDS(source, target, id_map)
};
// Attaches the mount that the daemon has sent ahead on the guest's stream.
struct AttachVolume {
  std::string target;
  CARREL_FIELDS(target)
};
struct Unshare {
  uint64_t namespaces = 0;
  CARREL_FIELDS(namespaces)
};
struct SetHostname {
  std::string name;
  CARREL_FIELDS(name)
};
struct RaiseLoopback {
  CARREL_FIELDS()
};
// Takes the ids of the sandbox's root, and drops the host's supplementary groups.
struct BecomeRoot {
  CARREL_FIELDS()
};
// Calls pivot_root, after which the host's mounts are gone.
struct EnterRoot {
  std::string path;
  CARREL_FIELDS(path)
};
// Moves a mount within the new root. The step makes the target and its parents. Since the workload
// controls those paths, anything in the way that is not a folder is moved aside.
struct MoveMount {
  std::string source;
  std::string target;
  CARREL_FIELDS(source, target)
};
// With one host id, `--user root` needs a nested user namespace in which that id is 0.
struct MakeRootNamespace {
  Owner user;
  CARREL_FIELDS(user)
};
// Sets no_new_privs and loads the seccomp filter.
struct Confine {
  CARREL_FIELDS()
};
struct RunGuest {
  std::string path;
  CARREL_FIELDS(path)
};

}  // namespace step

using Step = std::variant<step::MakeFolder, step::SetOwner, step::MakeLink, step::MakeFile,
                          step::MoveAside, step::WriteSetting, step::Mount, step::Bind,
                          step::BindShifted, step::Unshare, step::SetHostname, step::RaiseLoopback,
                          step::BecomeRoot, step::EnterRoot, step::MakeRootNamespace, step::Confine,
                          step::RunGuest, step::AttachVolume, step::MoveMount, step::OpenGroup,
                          step::BindGroup, step::BindInside, step::CoverUnprivileged>;

// Returns a phrase that follows "cannot" in an error message.
std::string describe(const Step& step);

// The limits that the guest applies to each call.
struct GuestLimits {
  // RLIMIT_NPROC, which the kernel counts for each user namespace. Zero for none.
  uint64_t processes = 0;
  bool guards_disk = false;
  CARREL_FIELDS(processes, guards_disk)
};

// What a guest is told once, about its sandbox.
struct GuestSetup {
  Account user = default_account();
  // The guest gives these folders to that user.
  std::vector<std::string> own_folders;
  // Root can write in /usr only with the guest's help.
  bool mirrors_usr = false;
  // The sandbox runs a step of a build, so nothing of Carrel's may be left in its files.
  bool is_build = false;
  CARREL_FIELDS(user, own_folders, mirrors_usr, is_build)
};

// The changes that apply a sandbox's limits. An environment's own are planned apart from the
// sandbox, so that one pool serves every environment and a new revision reaches a live sandbox.
struct LimitPlan {
  std::string sandbox;
  // The cgroup folders. They are made if they are missing, and removed with the sandbox.
  std::vector<std::string> groups;
  std::vector<Step> settings;
  // A process joins the groups by writing to these files.
  std::vector<std::string> join_files;
  // The file that counts the processes killed for lack of memory. Empty without a memory group.
  std::string oom_file;
  GuestLimits guest;
  // Where the groups appear under /sys, from which runtimes read their limits.
  std::vector<step::BindGroup> views;
  CARREL_FIELDS(sandbox, groups, settings, join_files, oom_file, guest, views)
};

// Changes what a running sandbox sees of the machine.
struct ViewPlan {
  std::string sandbox;
  HostIds ids;
  // Each takes the place of any earlier mount at its target.
  std::vector<step::BindGroup> groups;
  // Makes the kernel look again at the layers of /usr.
  bool renews_usr = false;
  // These steps mount another overlay of /usr at layout::kNewRoot, which then covers the first.
  std::vector<Step> second_usr;
  CARREL_FIELDS(sandbox, ids, groups, renews_usr, second_usr)
};

// Everything that the launcher does to start one sandbox.
struct Plan {
  std::string sandbox;
  uint64_t namespaces = 0;
  std::string uid_map;
  std::string gid_map;
  bool deny_setgroups = false;
  // The launcher performs these steps while the new process performs `early`, on another CPU.
  std::vector<Step> outside;
  // Steps that need neither the id maps nor the folders that `outside` makes.
  std::vector<Step> early;
  std::vector<Step> inside;
  // The guest itself starts in these groups, so that no command has to wait to join one.
  LimitPlan defaults;
  GuestSetup setup;
  CARREL_FIELDS(sandbox, namespaces, uid_map, gid_map, deny_setgroups, outside, early, inside,
                defaults, setup)
};

enum class Keep : uint8_t { discard, keep };

// A bundle's folder, and where it is mounted in the sandbox.
struct BundleMount {
  // The bundle's folder under bundles/.
  std::string folder;
  std::string target;
  bool operator==(const BundleMount&) const = default;
};

std::vector<BundleMount> plan_bundles(const ResolvedBundles& bundles);

// What one --mount of a Dockerfile's RUN gives its sandbox.
struct BuildMount {
  enum class Kind : uint8_t { layers, cache, memory };
  Kind kind = Kind::layers;
  // The layers' folders, highest first, or the cache's one folder.
  std::vector<std::string> folders;
  // The part of those to show.
  std::string source = "/";
  std::string target;
  // Writes to layers are thrown away.
  bool is_writable = false;
  // For a cache: no other step may use it meanwhile. Its folder gets the owner and the mode.
  bool is_exclusive = false;
  Owner owner;
  uint32_t mode = 0755;
};

// What a new sandbox is made from: its disk, its image and its bundles.
struct SandboxLayout {
  std::string sandbox;
  Keep keep = Keep::discard;
  // The disk of an earlier sandbox. Empty for a blank sandbox, whose disk is named after the
  // sandbox.
  std::string existing_disk;
  // The name of the folder that holds the generated part of the image `host`. Every image takes
  // carrel-guest from there.
  std::string host_image;
  Image image;
  std::vector<BundleMount> bundles;
  // True if the disk is a file system of its own, which the daemon has prepared.
  bool on_volume = false;
  // The disk's sealed layers beneath the root and beneath /usr, as the start of a lowerdir option.
  std::string sealed_root;
  std::string sealed_usr;
  Account user = default_account();
  // Set for a step of a build, whose image lacks the layer that Carrel adds.
  std::optional<std::vector<BuildMount>> build;
};

inline constexpr std::string_view kHostPackageLists = "/var/lib/dpkg/info";
inline constexpr std::string_view kCgroupView = "/sys/fs/cgroup";
inline constexpr std::string_view kCpuView = "/sys/devices/system";

// The steps that the launcher performs once, so that a sandbox's root can write anywhere in /usr.
std::vector<Step> plan_shifted_usr(const HostIds& ids);

// Of an environment's settings, variables travel with each command, mounts are attached to the
// running sandbox, and limits are applied when it is claimed. So environments that agree on the
// image, the bundles and the user can share a pool of blank sandboxes.
Plan plan_sandbox(const SandboxLayout& sandbox_layout, const MachineFacts& machine);
// See ViewPlan. Empty for a disk that is mounted only inside its sandbox.
std::vector<Step> plan_second_usr(const SandboxLayout& sandbox_layout, const MachineFacts& machine);

}  // namespace carrel
