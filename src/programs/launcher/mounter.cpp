#include "programs/launcher/mounter.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <climits>
#include <csignal>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/plan/layout.h"
#include "model/plan/plan.h"
#include "programs/launcher/guards.h"
#include "programs/launcher/mount_calls.h"
#include "programs/launcher/overlay_mounts.h"
#include "programs/launcher/steps.h"
#include "programs/launcher/views.h"
#include "protocol/codec.h"
#include "protocol/launcher_calls.h"

namespace carrel::launcher {
namespace {

using Report = std::variant<std::string, Error>;

bool is_folder(const Fd& place) {
  struct stat status{};
  return ::fstat(place.get(), &status) == 0 && S_ISDIR(status.st_mode);
}

// Opens a mount target in the sandbox, and creates any missing part of the path, owned by the
// sandbox's user. Symlinks cannot lead outside the sandbox's root.
Result<Fd> make_target(const std::string& path, bool as_folder, Owner user) {
  auto place = open_place(AT_FDCWD, path, RESOLVE_NO_MAGICLINKS);
  if (!place && place.error().code == Code::not_found) {
    CARREL_TRY(const Fd parent, make_target(parent_of(path), true, user));
    const std::string name = name_of(path);
    const int made = as_folder ? ::mkdirat(parent.get(), name.c_str(), 0755)
                               : ::mknodat(parent.get(), name.c_str(), S_IFREG | 0644, 0);
    // Another mount may be making the same folder.
    if (made != 0
            ? errno != EEXIST
            : ::fchownat(parent.get(), name.c_str(), user.uid, user.gid, AT_SYMLINK_NOFOLLOW) != 0)
      return fail_errno("make", path);
    place = open_place(AT_FDCWD, path, RESOLVE_NO_MAGICLINKS);
  }
  if (!place || is_folder(*place) == as_folder) return place;
  return fail(Code::invalid_request,
              concat(quote(path), " is a ", as_folder ? "file" : "folder", " in the sandbox"),
              as_folder ? "choose another target"
                        : "a file's target includes its name, as in /workspace/notes.txt");
}

// Applies one MountPlan. It changes the calling process's namespaces, so it must run in a child of
// the launcher.
class Change {
 public:
  Change(const MountPlan& plan, const Fd& sandbox, const Fd* id_map)
      : plan_(plan), sandbox_(sandbox), id_map_(id_map) {}

  Result<> make() {
    if (!plan_.ids.whole_range) CARREL_CHECK(enter(CLONE_NEWUSER));
    if (plan_.attach || !plan_.openings.empty() || !plan_.overlays.empty())
      CARREL_CHECK(copy_from_host());
    if (!plan_.overlays.empty()) CARREL_CHECK(mount_overlays());
    CARREL_CHECK(enter(CLONE_NEWNS));
    // From here on the workload controls the paths, so this process drops to the privileges of the
    // sandbox's root.
    if (plan_.overlays.empty()) CARREL_CHECK(become_root());
    if (plan_.detach_first && ::umount2(plan_.target.c_str(), MNT_DETACH) != 0)
      return fail_errno("detach the earlier source");
    // The project and the tools of a caller who is root lie there.
    if (plan_.source == plan_.target && is_within(plan_.target, "/root")) ::chmod("/root", 0755);
    CARREL_CHECK(attach_beside());
    if (plan_.attach) {
      CARREL_TRY(const Fd place, make_target(plan_.target, is_folder(whole_), plan_.user));
      return attach_tree(whole_, place);
    }
    CARREL_TRY(const Fd top, open_place(AT_FDCWD, plan_.target, RESOLVE_NO_MAGICLINKS));
    CARREL_CHECK(lift_guards(top, plan_));
    return open_and_guard(top);
  }

 private:
  Result<> enter(int kind) const {
    if (::setns(sandbox_.get(), kind) != 0) return fail_errno("enter the sandbox");
    return {};
  }

  Result<> become_root() const {
    if (!plan_.ids.whole_range) return {};
    CARREL_CHECK(enter(CLONE_NEWUSER));
    return perform_all(std::array<Step, 1>{step::BecomeRoot{}}, {});
  }

  Result<> mount_overlays() {
    CARREL_CHECK(become_root());
    if (plan_.ids.whole_range && ::unshare(CLONE_NEWNS) != 0)
      return fail_errno("make a mount namespace");
    for (auto& [overlay, tree] : overlays_) {
      CARREL_TRY(tree, mount_overlay(plan_, *overlay, tree));
      if (overlay->target == plan_.target) whole_ = std::move(tree);
    }
    if (!plan_.attach) return {};
    CARREL_TRY(const Fd spare, open_place(AT_FDCWD, std::string(layout::kNewRoot), 0));
    return complete_whole(spare);
  }

  // Attaches the git folders that lie outside the mount, and the links that lead back to it.
  Result<> attach_beside() const {
    for (const auto& [overlay, tree] : overlays_) {
      if (is_within(overlay->target, plan_.target)) continue;
      CARREL_TRY(const Fd place, make_target(overlay->target, true, plan_.user));
      CARREL_CHECK(attach_tree(tree, place));
    }
    for (const SandboxLink& link : plan_.links) {
      CARREL_TRY(const Fd parent, make_target(parent_of(link.path), true, plan_.user));
      if (::symlinkat(link.target.c_str(), parent.get(), name_of(link.path).c_str()) != 0 &&
          errno != EEXIST)
        return fail_errno("make", link.path);
    }
    return {};
  }

  // Adds the guards to the new mount while it is at `place`, where no workload can see it.
  Result<> complete_whole(const Fd& place) {
    CARREL_CHECK(attach_tree(whole_, place));
    CARREL_CHECK(open_and_guard(whole_));
    CARREL_TRY(whole_, copy_tree(whole_));
    return {};
  }

  Result<Fd> copy_for_sandbox(const Fd& place, bool writable) const {
    CARREL_TRY(Fd tree, copy_tree(place));
    CARREL_CHECK(restrict_tree(
        tree, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (writable ? 0 : MOUNT_ATTR_RDONLY), id_map_));
    return tree;
  }

  // Copies the source's mounts in a private mount namespace, where the guards can be added before
  // any workload sees the tree.
  Result<> copy_from_host() {
    if (::unshare(CLONE_NEWNS) != 0 ||
        ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0)
      return fail_errno("make a mount namespace");
    // The source may contain the state folder, and so the id-mapped /usr mount, which cannot be
    // id-mapped a second time.
    ::umount2(std::string(layout::kShiftedUsr).c_str(), MNT_DETACH);
    CARREL_TRY(const Fd source, open_place(AT_FDCWD, plan_.source, RESOLVE_NO_SYMLINKS));
    for (const OverlayMount& overlay : plan_.overlays) {
      CARREL_TRY(Fd lower, prepare_overlay(plan_, overlay, id_map_));
      overlays_.emplace_back(&overlay, std::move(lower));
    }
    if (plan_.attach &&
        std::ranges::count(plan_.overlays, plan_.target, &OverlayMount::target) == 0) {
      CARREL_TRY(whole_, copy_for_sandbox(source, plan_.writable));
    }
    for (const std::string& opening : plan_.openings) CARREL_CHECK(copy_opening(source, opening));
    if (!plan_.attach || !overlays_.empty() || (plan_.guards.empty() && openings_.empty()))
      return {};
    return complete_whole(source);
  }

  Result<> copy_opening(const Fd& source, const std::string& opening) {
    constexpr uint64_t kWithin = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS;
    const std::string path = plain_path(opening).substr(1);
    auto place = open_place(source.get(), path, kWithin);
    // A missing opening is created only when it is approved, not at a later attach. Otherwise a
    // path that the user has since removed would come back.
    if (!place && plan_.attach) return {};
    if (!place && place.error().code == Code::not_found) {
      CARREL_TRY(const Fd parent,
                 open_place(source.get(), parent_of("/" + path).substr(1), kWithin));
      const std::string name = name_of(path);
      const int made = opening.ends_with('/')
                           ? ::mkdirat(parent.get(), name.c_str(), 0755)
                           : ::mknodat(parent.get(), name.c_str(), S_IFREG | 0644, 0);
      if (made != 0 ||
          (id_map_ != nullptr && ::fchownat(parent.get(), name.c_str(), plan_.owner_uid,
                                            plan_.owner_gid, AT_SYMLINK_NOFOLLOW) != 0))
        return fail_errno("make", path);
      place = open_place(source.get(), path, kWithin);
    }
    if (!place) return std::unexpected(place.error());
    CARREL_TRY(Fd tree, copy_for_sandbox(*place, true));
    // In a running sandbox, the guards inside an opening must be in place before the opening is
    // attached.
    const MountPlan within = beneath(path);
    if (!within.guards.empty()) {
      CARREL_CHECK(attach_tree(tree, *place));
      CARREL_CHECK(raise_guards(tree, within));
      CARREL_TRY(tree, copy_tree(tree));
    }
    openings_.emplace_back(path, std::move(tree));
    return {};
  }

  MountPlan beneath(const std::string& path) const {
    MountPlan part{.source = resolve_against(plan_.source, path),
                   .target = resolve_against(plan_.target, path)};
    for (const Guard& guard : plan_.guards) {
      if (!plan_.attach && guard.path != path && is_within(guard.path, path))
        part.guards.push_back({path_within(guard.path, path), guard.hides});
    }
    return part;
  }

  Result<> open_and_guard(const Fd& top) const {
    for (const auto& [overlay, tree] : overlays_) {
      if (tree && is_within(overlay->target, plan_.target))
        CARREL_CHECK(mount_within(top, plan_, path_within(overlay->target, plan_.target), tree));
    }
    // Guards are raised twice. The first pass precedes the openings, or a guard above an opening
    // would make it read-only again. The second pass covers guarded paths inside the openings.
    CARREL_CHECK(raise_guards(top, plan_));
    for (const auto& [path, tree] : openings_) {
      CARREL_TRY(const Fd place,
                 open_place(top.get(), path, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS));
      CARREL_CHECK(attach_tree(tree, place));
    }
    return openings_.empty() ? Result<>() : raise_guards(top, plan_);
  }

  const MountPlan& plan_;
  const Fd& sandbox_;
  const Fd* id_map_;
  Fd whole_;
  std::vector<std::pair<std::string, Fd>> openings_;
  // Each tree is first the lower layer, and then the overlay.
  std::vector<std::pair<const OverlayMount*, Fd>> overlays_;
};

// Runs `work` in a child process, which gets a pidfd of the sandbox. Returns the report's pipe.
template <class Work>
Result<Fd> start_child(pid_t sandbox, const Work& work) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, sandbox, 0)));
  if (!process) return fail_errno("find the sandbox");
  CARREL_TRY(Pipe report, make_pipe());
  const pid_t pid = fork_with(0);
  if (pid < 0) return fail_errno("start a process");
  if (pid > 0) return std::move(report.read);

  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::close(wire::kLauncherStream);
  ::close(wire::kLauncherLock);
  ::umask(022);
  // The result is sent before exiting, because tearing down a mount namespace takes a while.
  work(process, [&](const Result<std::string>& done) {
    write_fully(report.write.get(), wire::encode(done ? Report(*done) : done.error()));
    ::_exit(0);
  });
  std::unreachable();
}

}  // namespace

Result<Fd> Mounter::start(const MountPlan& plan, pid_t sandbox) {
  Fd* id_map = nullptr;
  if (plan.ids.whole_range && !plan.keeps_owners) {
    id_map = &id_maps_[{plan.owner_uid, plan.owner_gid, plan.user.uid, plan.user.gid}];
    if (!*id_map) {
      CARREL_TRY(*id_map,
                 make_user_namespace(
                     concat(plan.owner_uid, " ", plan.ids.host_uid(plan.user.uid), " 1"),
                     concat(plan.owner_gid, " ", plan.ids.host_gid(plan.user.gid), " 1"), false));
    }
  }
  return start_child(sandbox, [&](const Fd& process, const auto& finish) {
    Change change(plan, process, id_map);
    const Result<> made = change.make();
    finish(made ? Result<std::string>() : std::unexpected(made.error()));
  });
}

Result<Fd> Mounter::start(const RefreshPlan& plan, pid_t sandbox) {
  return start_child(sandbox, [&](const Fd& process, const auto& finish) {
    finish(refresh_overlays(plan, process));
  });
}

Result<Fd> Mounter::start(const ViewPlan& plan, pid_t sandbox) {
  return start_child(sandbox, [&](const Fd& process, const auto& finish) {
    const Result<> changed = change_views(plan, process);
    finish(changed ? Result<std::string>() : std::unexpected(changed.error()));
  });
}

Result<std::string> Mounter::outcome(const Fd& report) {
  std::array<char, PIPE_BUF> buffer;
  CARREL_TRY(const size_t count, read_some(report.get(), buffer.data(), buffer.size()));
  const auto said = wire::decode<Report>({buffer.data(), count});
  if (!said)
    return fail(Code::provider_unavailable, "the process that makes it was ended", "try again");
  if (const auto* error = std::get_if<Error>(&*said)) return std::unexpected(*error);
  return std::get<std::string>(*said);
}

}  // namespace carrel::launcher
