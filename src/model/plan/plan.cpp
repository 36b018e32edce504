#include "model/plan/plan.h"

#include <linux/mount.h>
#include <sched.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/uuid.h"
#include "model/environment/command.h"
#include "model/plan/layout.h"
#include "model/plan/limit_plan.h"

namespace carrel {
namespace {

constexpr uint64_t kPlainFiles = MS_NOSUID | MS_NODEV;

std::string in_root(std::string_view path) { return concat(layout::kNewRoot, path); }

std::string id_map(const HostIds& ids, uint32_t host_id, uint32_t user_id = kUserId) {
  return ids.whole_range ? concat("0 ", host_id, " ", kIdCount)
                         : concat(user_id, " ", host_id, " 1");
}

class Planner {
 public:
  Planner(const SandboxLayout& sandbox_layout, const MachineFacts& machine)
      : layout_(sandbox_layout),
        machine_(machine),
        scratch_(concat(layout::kScratch, "/", sandbox_layout.sandbox)),
        disk_(disk_folder()),
        image_(concat(layout::kImages, "/", sandbox_layout.host_image)) {}

  Plan plan() && {
    plan_.sandbox = layout_.sandbox;
    plan_.defaults = plan_default_limits(layout_.sandbox, machine_);
    plan_.setup = guest_setup();
    add_namespaces();
    add_folders();
    add_layers();
    add_kernel_views();
    add_devices();
    add_guest();
    return std::move(plan_);
  }

  std::vector<Step> second_usr() && {
    const std::string work = concat(layout::kUsrLayer, layout::kWorkSuffix, "/", layout_.sandbox);
    add(step::MakeFolder{concat(disk_, "/", work), 0755});
    add_overlay(in_root(""), usr_layers(), layout::kUsrLayer, work);
    return std::move(plan_.inside);
  }

 private:
  bool waking() const { return !layout_.existing_disk.empty(); }
  std::string disk_folder() const {
    if (layout_.on_volume) return scratch_ + "/mounted";
    if (layout_.keep == Keep::discard) return scratch_;
    return concat(layout::kDisks, "/", waking() ? layout_.existing_disk : layout_.sandbox);
  }
  void add(Step step) { plan_.inside.push_back(std::move(step)); }

  bool has_usr_overlay() const {
    return layout_.image.on_host && machine_.usr != UsrAccess::read_only;
  }

  GuestSetup guest_setup() const {
    GuestSetup setup{.user = layout_.user,
                     .mirrors_usr = has_usr_overlay() && machine_.usr != UsrAccess::writable,
                     .is_build = layout_.build.has_value()};
    if (setup.is_build || !machine_.ids.whole_range) return setup;
    if (layout_.user.id != kUserId)
      setup.own_folders = {std::string(kWorkspace), default_account().home};
    // Such an image expects root, who could write in its working directory.
    const std::optional<ImageSettings>& settings = layout_.image.settings;
    if (settings && settings->user.empty() && settings->directory.size() > 1)
      setup.own_folders.push_back(settings->directory);
    return setup;
  }

  void add_namespaces() {
    plan_.namespaces = CLONE_NEWUSER | CLONE_NEWPID;
    plan_.uid_map = id_map(machine_.ids, machine_.ids.uid, layout_.user.id);
    plan_.gid_map = id_map(machine_.ids, machine_.ids.gid, layout_.user.group);
    plan_.deny_setgroups = !machine_.ids.whole_range;
    plan_.early = {
        step::Unshare{CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP},
        step::RaiseLoopback{},
        step::SetHostname{"carrel"},
        step::WriteSetting{"/proc/self/oom_score_adj",
                           concat(std::max(machine_.oom_score_adj, kOomScoreOfSandbox))},
    };
    for (const step::BindGroup& view : plan_.defaults.views) add(step::OpenGroup{view.source});
    if (machine_.ids.whole_range) add(step::BecomeRoot{});
  }

  void add_folder(const std::string& path) {
    plan_.outside.emplace_back(step::MakeFolder{path, 0755});
    plan_.outside.emplace_back(
        step::SetOwner{path, machine_.ids.host_uid(0), machine_.ids.host_gid(0)});
  }

  void add_folders() {
    if (layout_.on_volume) {
      add_folder(scratch_);
      add_folder(disk_);
      add(step::AttachVolume{disk_});
      return;
    }
    if (waking()) {
      // These are on the disk, where they do not count as memory, so a wake has to empty them.
      add_folder(scratch_);
      for (const std::string_view name : layout::kPassingFolders)
        add(step::MoveAside{concat(disk_, "/", layout::kRootLayer, "/", name),
                            concat(scratch_, "/", name)});
      return;
    }
    add_folder(disk_);
    for (const std::string_view layer : layout::kWritableLayers) {
      add_folder(concat(disk_, "/", layer));
      add_folder(concat(disk_, "/", layer, layout::kWorkSuffix));
    }
  }

  void add_overlay(std::string target, std::string_view lower, std::string_view layer,
                   std::string work = {}) {
    if (work.empty()) work = concat(layer, layout::kWorkSuffix);
    // Unmounting an overlay syncs the whole file system beneath it, unless it is volatile.
    add(step::Mount{
        "overlay", std::move(target), kPlainFiles,
        concat("lowerdir=", lower, ",upperdir=", disk_, "/", layer, ",workdir=", disk_, "/", work,
               ",userxattr,index=off", layout_.keep == Keep::discard ? ",volatile" : "")});
  }

  // Overlayfs expects the highest layer first.
  static std::string stack(const std::vector<std::string>& layers, std::string_view lowest) {
    std::vector<std::string> folders;
    for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
      folders.push_back(concat(layout::kLayers, "/", *layer));
    }
    if (!lowest.empty()) folders.emplace_back(lowest);
    return join(folders, ":");
  }

  std::string mirror() const { return concat(image_, "/", layout::kImageUsr); }

  std::string usr_layers() const {
    return layout_.sealed_usr +
           stack(layout_.image.usr_layers, machine_.usr == UsrAccess::writable
                                               ? std::string(layout::kShiftedUsr)
                                               : mirror() + ":/usr");
  }

  void add_layers() {
    const Image& image = layout_.image;
    const std::string host_root = image.on_host ? concat(image_, "/", layout::kImageRoot) : "";
    std::string lower = layout_.sealed_root + stack(image.layers, host_root);
    if (layout_.build)
      lower.insert(0, concat(image_, "/", layout::kImageBuild, lower.empty() ? "" : ":"));
    add_overlay(in_root(""), lower, layout::kRootLayer);
    if (!image.on_host) return;
    if (machine_.usr == UsrAccess::read_only) {
      add(step::Bind{"/usr", in_root("/usr"), true});
    } else {
      // In the shifted /usr, the sandbox's root owns the private files of the host's root too.
      if (machine_.usr == UsrAccess::writable)
        add(step::CoverUnprivileged{mirror(), std::string(layout::kShiftedUsr)});
      add_overlay(in_root("/usr"), usr_layers(), layout::kUsrLayer);
    }
    for (const std::string& folder : machine_.system_folders) {
      add(step::Bind{folder, in_root(folder), true});
    }
  }

  void add_kernel_views() {
    add(step::Mount{"proc", in_root("/proc"), kPlainFiles | MS_NOEXEC, ""});
    // With one host id, /proc/keys would list the keys of the user who runs Carrel.
    if (machine_.has_key_list) add(step::Bind{"/dev/null", in_root("/proc/keys"), false});
    // /proc/1 is read-only, or the sandbox's root could make the guest the OOM killer's first
    // choice.
    add(step::Bind{in_root("/proc/1"), in_root("/proc/1"), true});
    // Lets both users serve on port 80, with or without a range of ids.
    add(step::WriteSetting{in_root("/proc/sys/net/ipv4/ip_unprivileged_port_start"), "0"});
    // The kernel counts these for the daemon's user, and also against each namespace's own limit.
    if (machine_.size.inotify_instances == 0) return;
    add(step::WriteSetting{in_root("/proc/sys/user/max_inotify_instances"),
                           concat(machine_.size.inotify_instances / 2)});
    add(step::WriteSetting{in_root("/proc/sys/user/max_inotify_watches"),
                           concat(machine_.size.inotify_watches / 2)});
  }

  void add_devices() {
    // Half of the default memory limit, so that a full /dev/shm leaves room for commands.
    add(step::Mount{"tmpfs", in_root("/dev"), MS_NOSUID,
                    concat("mode=755,nr_inodes=64k,size=", machine_.size.memory_bytes / 4)});
    for (const std::string_view name : {"null", "zero", "full", "random", "urandom", "tty"}) {
      const std::string device = concat("/dev/", name);
      add(step::MakeFile{in_root(device)});
      add(step::Bind{device, in_root(device), false});
    }
    add(step::MakeFolder{in_root("/dev/shm"), 01777});
    add(step::MakeFolder{in_root("/dev/pts"), 0755});
    add(step::Mount{"devpts", in_root("/dev/pts"), MS_NOSUID | MS_NOEXEC,
                    "newinstance,ptmxmode=0666,mode=0620,max=256"});
    add(step::MakeLink{in_root("/dev/ptmx"), "pts/ptmx"});
    add(step::MakeLink{in_root("/dev/fd"), "/proc/self/fd"});
    add(step::MakeLink{in_root("/dev/stdin"), "/proc/self/fd/0"});
    add(step::MakeLink{in_root("/dev/stdout"), "/proc/self/fd/1"});
    add(step::MakeLink{in_root("/dev/stderr"), "/proc/self/fd/2"});
  }

  // Until the root has changed, a link in the sandbox's files could lead anywhere on the host. So
  // these mounts are first made in /run/carrel, and put at their targets afterwards.
  void enter_with_mounts() {
    std::vector<Step> afterwards;
    const auto stage = [&](std::string source, std::string_view name, std::string target) {
      std::string waiting = concat(kRunFolder, "/.", name);
      add(step::MakeFolder{in_root(waiting), 0755});
      add(step::Bind{std::move(source), in_root(waiting), true});
      afterwards.emplace_back(step::MoveMount{waiting, std::move(target)});
      return in_root(waiting);
    };
    for (const BundleMount& bundle : layout_.bundles)
      stage(concat(layout::kBundles, "/", bundle.folder), "bundle-" + name_of(bundle.target),
            bundle.target);
    const std::string sys = stage(concat(image_, "/", layout::kImageSys), "sys", "/sys");
    const auto in_sys = [&](std::string_view path) { return concat(sys, path.substr(4)); };
    if (machine_.has_cpu_view) add(step::Bind{std::string(kCpuView), in_sys(kCpuView), true});
    for (const step::BindGroup& view : plan_.defaults.views)
      add(step::BindGroup{view.source, in_sys(view.target)});
    for (const BuildMount& mount : layout_.build.value_or(std::vector<BuildMount>())) {
      const std::string name = concat(".mount-", afterwards.size());
      stage_for_build(mount, name);
      afterwards.emplace_back(
          step::BindInside{concat(kRunFolder, "/", name, mount.source), mount.target});
    }
    add(step::EnterRoot{in_root("")});
    std::ranges::move(afterwards, std::back_inserter(plan_.inside));
  }

  void stage_for_build(const BuildMount& mount, const std::string& name) {
    const std::string place = in_root(concat(kRunFolder, "/", name));
    add(step::MakeFolder{place, 0755});
    if (mount.kind == BuildMount::Kind::memory)
      return add(step::Mount{"tmpfs", place, kPlainFiles, "mode=1777"});
    if (mount.kind == BuildMount::Kind::cache)
      return add(step::Bind{mount.folders.front(), place, !mount.is_writable});
    const std::string upper = concat(scratch_, "/", name);
    const std::string work = concat(upper, layout::kWorkSuffix);
    add_folder(upper);
    add_folder(work);
    const std::string lower = concat("userxattr,lowerdir=", join(mount.folders, ":"));
    // Without an upper layer, overlayfs needs two lower ones.
    add(step::Mount{"overlay", place, kPlainFiles,
                    mount.is_writable
                        ? concat(lower, ",upperdir=", upper, ",workdir=", work, ",volatile")
                        : concat(lower, ":", upper)});
  }

  void add_guest() {
    const std::string guest = concat(kRunFolder, "/carrel-guest");
    // An image's own files in /run must show, so there it is a folder of the disk.
    constexpr std::string_view kSizeOfRun = ",nr_inodes=16k,size=64m";
    if (layout_.image.settings) {
      add(step::Mount{"tmpfs", in_root(kRunFolder), kPlainFiles, concat("mode=1777", kSizeOfRun)});
    } else {
      add(step::Mount{"tmpfs", in_root("/run"), kPlainFiles, concat("mode=755", kSizeOfRun)});
      add(step::MakeFolder{in_root("/run/lock"), 01777});
      add(step::MakeFolder{in_root(kRunFolder), 01777});
    }
    if (layout_.image.on_host && machine_.has_package_lists) {
      add(step::MakeFolder{in_root(kPackageLists), 0755});
      add(step::Bind{std::string(kHostPackageLists), in_root(kPackageLists), true});
    }
    // The host's boot id would tell sandboxes that they share a machine, and hide their own
    // restart.
    const std::string boot_id = in_root(concat(kRunFolder, "/boot_id"));
    add(step::MakeFile{boot_id});
    add(step::WriteSetting{boot_id, uuid_from(layout_.sandbox) + "\n"});
    add(step::Bind{boot_id, in_root("/proc/sys/kernel/random/boot_id"), true});
    add(step::MakeFile{in_root(guest)});
    // Read-only, or a workload could reach the shared file through /proc/self/exe and change it.
    add(step::Bind{concat(image_, "/", layout::kImageGuest), in_root(guest), true});
    add(step::MakeFolder{in_root(kOwnPrograms), 0755});
    add(step::MakeLink{in_root(concat(kOwnPrograms, "/carrel-guest")), guest});
    add(step::MakeFolder{in_root(kSudoFolder), 0755});
    add(step::MakeLink{in_root(concat(kSudoFolder, "/sudo")), guest});
    enter_with_mounts();
    if (!machine_.ids.whole_range)
      add(step::MakeRootNamespace{{layout_.user.id, layout_.user.group}});
    // The filter leaves an attempt at a user namespace to the guest, which reports it. This limit
    // refuses it whatever the guest answers.
    add(step::WriteSetting{"/proc/sys/user/max_user_namespaces", "0"});
    add(step::Confine{});
    add(step::RunGuest{guest});
  }

  const SandboxLayout& layout_;
  const MachineFacts& machine_;
  std::string scratch_;
  std::string disk_;
  std::string image_;
  Plan plan_;
};

}  // namespace

std::vector<Step> plan_shifted_usr(const HostIds& ids) {
  return {step::BindShifted{"/usr", std::string(layout::kShiftedUsr), id_map(ids, ids.uid)}};
}

std::vector<BundleMount> plan_bundles(const ResolvedBundles& bundles) {
  std::vector<BundleMount> mounts;
  for (const BundleState& each : bundles.all()) {
    if (each.content) mounts.push_back({bundle_folder(each.content->digest), each.folder()});
  }
  return mounts;
}

Plan plan_sandbox(const SandboxLayout& sandbox_layout, const MachineFacts& machine) {
  return Planner(sandbox_layout, machine).plan();
}

std::vector<Step> plan_second_usr(const SandboxLayout& sandbox_layout,
                                  const MachineFacts& machine) {
  if (sandbox_layout.on_volume || machine.usr != UsrAccess::mirrored) return {};
  return Planner(sandbox_layout, machine).second_usr();
}

std::string describe(const Step& step) {
  using namespace step;
  return std::visit(
      Cases{
          [](const MakeFolder& s) { return concat("make the folder ", s.path); },
          [](const SetOwner& s) { return concat("set the owner of ", s.path); },
          [](const MakeLink& s) { return concat("make the link ", s.path); },
          [](const MakeFile& s) { return concat("make the file ", s.path); },
          [](const MoveAside& s) { return concat("move ", s.from, " aside"); },
          [](const WriteSetting& s) { return concat("write ", s.value, " to ", s.path); },
          [](const Mount& s) { return concat("mount ", s.type, " on ", s.target); },
          [](const Bind& s) { return concat("bind ", s.source, " to ", s.target); },
          [](const BindShifted& s) { return concat("make an id-mapped mount of ", s.source); },
          [](const CoverUnprivileged& s) { return concat("cover ", s.target); },
          [](const AttachVolume& s) { return concat("attach the disk at ", s.target); },
          [](const MoveMount& s) { return concat("put a mount at ", s.target); },
          [](const OpenGroup& s) { return concat("open the cgroup ", s.source); },
          [](const BindGroup& s) { return concat("show the cgroup ", s.source); },
          [](const BindInside& s) { return concat("put a mount at ", s.target); },
          [](const Unshare&) { return concat("make namespaces"); },
          [](const SetHostname&) { return concat("set the host name"); },
          [](const RaiseLoopback&) { return concat("bring up the loopback interface"); },
          [](const BecomeRoot&) { return concat("take the sandbox's ids"); },
          [](const EnterRoot&) { return concat("enter the new root"); },
          [](const MakeRootNamespace&) { return concat("make a nested user namespace"); },
          [](const Confine&) { return concat("load the seccomp filter"); },
          [](const RunGuest& s) { return concat("execute ", s.path); },
      },
      step);
}

}  // namespace carrel
