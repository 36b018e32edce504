#include "programs/launcher/overlay_mounts.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include <map>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/plan/layout.h"
#include "overlays/git_files.h"
#include "overlays/masked_index.h"
#include "overlays/masks.h"
#include "overlays/own_folders.h"
#include "overlays/stale_copies.h"
#include "programs/launcher/mount_calls.h"
#include "protocol/codec.h"

namespace carrel::launcher {
namespace {

using overlays::Overlay;

std::string folder_for(const OverlayFolders& folders, const OverlayMount& overlay) {
  return resolve_against(folders.of(overlay), overlay.key());
}

std::string work_folder_for(const OverlayFolders& folders, const OverlayMount& overlay) {
  return concat(folders.of(overlay), layout::kWorkSuffix, "/", overlay.key());
}

// It is made anew from the source, so it lies beside the work folder, which no copy of a disk has.
std::string own_folders_for(const OverlayFolders& folders, const OverlayMount& overlay) {
  return work_folder_for(folders, overlay) + ".folders";
}

std::string masks_for(const OverlayFolders& folders, const OverlayMount& overlay) {
  return work_folder_for(folders, overlay) + ".masks";
}

Result<> copy_own_folders(const Overlay& overlay, const std::string& layer) {
  CARREL_CHECK(make_directories(layer, 0755));
  CARREL_TRY(const Fd top, open_path(layer, O_RDONLY | O_DIRECTORY));
  return overlays::copy_folders(overlay.host(), top.get());
}

timespec time_now() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  return now;
}

// An overlay would show an empty folder in place of a file system that is mounted in its source.
Result<> check_nothing_is_mounted_in(const std::string& source) {
  CARREL_TRY(const std::string text, read_file("/proc/self/mountinfo"));
  for (const MountEntry& each : parse_mountinfo(text)) {
    if (each.point != source && is_within(each.point, source))
      return fail(Code::unenforceable,
                  concat("a private copy cannot show the file system that is mounted at ",
                         quote(each.point)),
                  "mount a folder that holds no other file system");
  }
  return {};
}

// `shown` is a time before the sandbox was last shown the host's edits.
Result<> record(Overlay& overlay, const timespec& shown) {
  const OverlayMount::Kind kind = overlay.mount().kind;
  if (kind != OverlayMount::Kind::review && !overlay.mount().is_carried()) return {};
  Result<> recorded = overlay.record_bases();
  if (recorded) recorded = overlay.mark_refreshed(shown);
  if (recorded && kind == OverlayMount::Kind::git &&
      overlay.fingerprint() == overlay.read_mark(overlays::kCarriedMark))
    recorded = note_clean(overlay, shown);
  // The next attempt judges by the earlier time, which is safe.
  return recorded || is_out_of_space(recorded.error()) ? Result<>() : recorded;
}

}  // namespace

Result<Fd> prepare_overlay(const MountPlan& plan, const OverlayMount& overlay, const Fd* id_map) {
  CARREL_CHECK(check_nothing_is_mounted_in(overlay.source));
  CARREL_TRY(const Fd source, open_place(AT_FDCWD, overlay.source, RESOLVE_NO_SYMLINKS));
  CARREL_TRY(Fd lower, copy_tree(source));
  CARREL_CHECK(
      restrict_tree(lower, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY, id_map));
  if (overlay.is_bind_mount()) return lower;
  // With one host id, this process is in the sandbox's user namespace already.
  const auto [uid, gid] = plan.ids.whole_range ? std::pair(plan.ids.host_uid(plan.user.uid),
                                                           plan.ids.host_gid(plan.user.gid))
                                               : std::pair(plan.user.uid, plan.user.gid);
  const std::string folder = folder_for(plan.folders, overlay);
  const std::string work = work_folder_for(plan.folders, overlay);
  CARREL_CHECK(Overlay::create(folder, overlay, uid, gid));
  if (overlay.is_carried())
    ::unlink(resolve_against(parent_of(plan.folders.git), overlays::kSettledMark).c_str());
  CARREL_CHECK(make_directories(work, 0755));
  if (::chown(work.c_str(), uid, gid) != 0) return fail_errno("make", work);
  CARREL_TRY(Overlay opened, Overlay::open(folder));
  if (overlay.has_foreign_files)
    CARREL_CHECK(copy_own_folders(opened, own_folders_for(plan.folders, overlay)));
  if (overlay.has_masks)
    CARREL_CHECK(overlays::write_masks(opened, masks_for(plan.folders, overlay), overlay.masks));
  if (!overlay.vetted_layer.empty()) {
    CARREL_CHECK(make_directories(overlay.vetted_layer, 0755));
    overlays::renew_outdated_copies(opened, overlay.vetted_layer);
  }
  CARREL_CHECK(record(opened, time_now()));
  return lower;
}

Result<Fd> mount_overlay(const MountPlan& plan, const OverlayMount& overlay, const Fd& lower) {
  if (overlay.is_bind_mount()) return Fd(::fcntl(lower.get(), F_DUPFD_CLOEXEC, 0));
  // The lower layer is named by a path of Carrel's own, so that no option holds one of the user's.
  const std::string spare(layout::kNewRoot);
  CARREL_TRY(const Fd place, open_place(AT_FDCWD, spare, 0));
  CARREL_CHECK(attach_tree(lower, place));
  CARREL_TRY(const overlays::LayerNames sealed,
             overlays::read_stack(
                 AT_FDCWD, resolve_against(folder_for(plan.folders, overlay), overlays::kUpper)));
  // Without these options the kernel would not allow for the host's edits to the lower layer.
  const std::string options =
      concat("lowerdir=", overlays::as_lower_folders(sealed),
             overlay.vetted_layer.empty() ? "" : overlay.vetted_layer + ":",
             overlay.has_masks ? masks_for(plan.folders, overlay) + ":" : "",
             overlay.has_foreign_files ? own_folders_for(plan.folders, overlay) + ":" : "", spare,
             ",upperdir=", folder_for(plan.folders, overlay), "/", overlays::kUpper,
             ",workdir=", work_folder_for(plan.folders, overlay), ",userxattr,index=off,xino=off",
             plan.folders.is_volatile ? ",volatile" : "");
  if (::mount("overlay", spare.c_str(), "overlay", MS_NOSUID | MS_NODEV, options.c_str()) != 0)
    return fail(
        Code::unenforceable, fail_errno("make a private copy of", overlay.source).error().message,
        "its file system may not be usable in an overlay; use :rw, with protect_git = false");
  CARREL_TRY(const Fd top, open_place(AT_FDCWD, spare, 0));
  // With no room for its work folder, overlayfs mounts read-only and tells only the kernel's log.
  struct statfs mounted{};
  if (::fstatfs(top.get(), &mounted) != 0 || (mounted.f_flags & ST_RDONLY) != 0)
    return fail_errno("make a private copy of", overlay.source, ENOSPC);
  CARREL_TRY(Fd tree, copy_tree(top));
  if (overlay.kind == OverlayMount::Kind::read_only_git)
    CARREL_CHECK(restrict_tree(tree, MOUNT_ATTR_RDONLY, nullptr));
  return tree;
}

Result<std::string> refresh_overlays(const RefreshPlan& plan, const Fd& sandbox) {
  if (!plan.ids.whole_range && ::setns(sandbox.get(), CLONE_NEWUSER) != 0)
    return fail_errno("enter the sandbox");
  // Every process locks the overlays in the order of their folders, so that none waits for ever.
  std::map<std::string, const OverlayMount*> folders;
  for (const OverlayMount& mount : plan.overlays) {
    if (mount.kind != OverlayMount::Kind::toolchain) {
      folders[folder_for(plan.folders, mount)] = &mount;
    } else if (mount.has_masks) {
      // The user may have installed another version, or removed the whole toolchain.
      if (const Result<Overlay> tools = Overlay::open(folder_for(plan.folders, mount)))
        CARREL_CHECK(overlays::write_masks(*tools, masks_for(plan.folders, mount), mount.masks));
    }
  }
  std::vector<std::string> unchanged = plan.unchanged;
  std::vector<Overlay> opened;
  for (const auto& [folder, mount] : folders) {
    CARREL_TRY(opened.emplace_back(), Overlay::open(folder));
    if (mount->has_foreign_files && std::ranges::count(plan.unchanged, mount->target) == 0)
      CARREL_CHECK(copy_own_folders(opened.back(), own_folders_for(plan.folders, *mount)));
    if (mount->has_masks && !overlays::has_written_masks(opened.back(), mount->masks)) {
      CARREL_CHECK(
          overlays::write_masks(opened.back(), masks_for(plan.folders, *mount), mount->masks));
      std::erase(unchanged, mount->target);
    }
    const std::string hidden = join(mount->hidden, std::string(1, '\0'));
    if (hidden != opened.back().read_mark(overlays::kHiddenMark))
      CARREL_CHECK(overlays::write_own_file(opened.back().folder(),
                                            std::string(overlays::kHiddenMark), hidden));
  }
  if (::setns(sandbox.get(), CLONE_NEWNS) != 0) return fail_errno("enter the sandbox");
  for (const OverlayMount& mount : plan.overlays) {
    if (mount.kind == OverlayMount::Kind::toolchain) std::ignore = remount(mount.target);
  }
  Refreshed found;
  for (Overlay& overlay : opened) {
    const OverlayMount& mount = overlay.mount();
    const timespec shown = time_now();
    // The sandbox may have looked at a lock of the host's git, whose removal is not watched.
    if (std::ranges::count(unchanged, mount.target) == 0 ||
        exists(mount.target + "/.git/index.lock"))
      CARREL_CHECK(remount(mount.target));
    CARREL_CHECK(record(overlay, shown));
    const std::string fingerprint = mount.is_carried() ? "=" + overlay.fingerprint() : "";
    if (mount.is_carried() && fingerprint != "=" + overlay.read_mark(overlays::kCarriedMark))
      found.writes = stable_hash(found.writes + fingerprint);
    found.needs_renewal =
        found.needs_renewal || needs_masking(overlay) || !stale_copies(overlay).empty();
    if (!mount.is_reviewed()) continue;
    const std::string git_folder = mount.kind == OverlayMount::Kind::review ? ".git" : "";
    CARREL_TRY(const bool pinned, pin_head(overlay, git_folder));
    const bool repacked = follow_packed_refs(overlay, git_folder);
    if (pinned || repacked) CARREL_CHECK(remount(mount.target));
  }
  return wire::encode(found);
}

}  // namespace carrel::launcher
