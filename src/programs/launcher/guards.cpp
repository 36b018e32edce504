#include "programs/launcher/guards.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/launcher/mount_calls.h"

namespace carrel::launcher {
namespace {

struct Entry {
  // Relative to the top of the mount, with symlinks resolved.
  std::string path;
  Fd place;
  mode_t mode = 0;
  bool is_mount = false;
};

// Returns nullopt if the path is missing, or is out of the sandbox's reach anyway.
Result<std::optional<Entry>> find_entry(const Fd& top, const std::string& path) {
  auto place = open_place(top.get(), path, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS, O_NOFOLLOW);
  if (!place && (place.error().code == Code::not_found || place.error().code == Code::forbidden))
    return std::nullopt;
  if (!place) return std::unexpected(place.error());
  struct statx status{};
  if (::statx(place->get(), "", AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_MODE, &status) != 0)
    return fail_errno("examine", path);
  return Entry{path, std::move(*place), status.stx_mode,
               (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0};
}

Result<> pin(const Entry& entry, uint64_t attributes = 0) {
  if (entry.is_mount) return attributes != 0 ? restrict_tree(entry.place, attributes) : Result<>();
  CARREL_TRY(const Fd tree, copy_tree(entry.place));
  CARREL_CHECK(restrict_tree(tree, attributes));
  return attach_tree(tree, entry.place);
}

// Resolves `guarded`, following only symlinks that stay within the mount. Each folder and symlink
// on the way is made a mount point, so that it cannot be renamed. Returns nullopt if the path is
// missing or leads out of the mount.
Result<std::optional<Entry>> approach(const Fd& top, const MountPlan& plan,
                                      const std::string& guarded) {
  std::string reached;
  std::string ahead = guarded;
  for (int links = 0; links <= 40 && !ahead.empty();) {
    const std::string name = ahead.substr(0, ahead.find('/'));
    ahead.erase(0, ahead.find_first_not_of('/', name.size()));
    if (name == ".." && reached.empty()) break;
    const std::string next = plain_path(concat(reached, "/", name)).substr(1);
    CARREL_TRY(std::optional<Entry> entry, find_entry(top, next));
    if (!entry || (ahead.empty() && !S_ISLNK(entry->mode))) return entry;
    CARREL_CHECK(pin(*entry));
    if (!S_ISLNK(entry->mode)) {
      reached = next;
      continue;
    }
    ++links;
    CARREL_TRY(std::string target, read_link(entry->place.get(), ""));
    if (target.starts_with('/')) {
      // An absolute link may name the mount by its path on the host (the source) or in the sandbox
      // (the target).
      const std::string& base = is_within(target, plan.source) ? plan.source : plan.target;
      if (!is_within(target, base)) break;
      target = path_within(target, base);
      reached.clear();
    }
    ahead = concat(target, "/", ahead);
  }
  return std::nullopt;
}

Result<Fd> unreadable_folder() {
  const Fd context(::fsopen("tmpfs", FSOPEN_CLOEXEC));
  const bool made = context &&
                    ::fsconfig(context.get(), FSCONFIG_SET_STRING, "mode", "0", 0) == 0 &&
                    ::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0;
  Fd tree(made ? ::fsmount(context.get(), FSMOUNT_CLOEXEC, 0) : -1);
  if (!tree) return fail_errno("make an empty folder");
  return tree;
}

// Returns a copy of /dev/null to mount over a hidden file. A device on a nodev mount cannot be
// opened, so no reader mistakes the hidden file for an empty one.
Result<Fd> unreadable_file() {
  CARREL_TRY(const Fd device, open_place(AT_FDCWD, "/dev/null", RESOLVE_NO_SYMLINKS));
  return copy_tree(device);
}

bool is_read_only(const Entry& entry) {
  struct statvfs status{};
  return ::fstatvfs(entry.place.get(), &status) == 0 && (status.f_flag & ST_RDONLY) != 0;
}

bool is_hidden(const Entry& entry) {
  return entry.is_mount && (S_ISCHR(entry.mode) || entry.mode == S_IFDIR);
}

Result<> hide(const Entry& entry) {
  if (is_hidden(entry)) return {};
  CARREL_TRY(const Fd cover, S_ISDIR(entry.mode) ? unreadable_folder() : unreadable_file());
  CARREL_CHECK(restrict_tree(cover, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID));
  return attach_tree(cover, entry.place);
}

}  // namespace

Result<> raise_guards(const Fd& top, const MountPlan& plan) {
  for (const Guard& guard : plan.guards) {
    CARREL_TRY(const auto entry, approach(top, plan, guard.path));
    if (!entry) continue;
    if (guard.hides) {
      CARREL_CHECK(hide(*entry));
    } else if (!entry->is_mount || !is_read_only(*entry)) {
      CARREL_CHECK(pin(*entry, MOUNT_ATTR_RDONLY));
    }
  }
  return {};
}

Result<> mount_within(const Fd& top, const MountPlan& plan, const std::string& path,
                      const Fd& tree) {
  CARREL_TRY(const auto entry, approach(top, plan, path));
  if (!entry) return fail_errno("guard", path, ENOENT);
  return attach_tree(tree, entry->place);
}

Result<> lift_guards(const Fd& top, const MountPlan& plan) {
  for (const Guard& guard : plan.lifted) {
    CARREL_TRY(const auto entry, approach(top, plan, guard.path));
    if (!entry || !entry->is_mount) continue;
    // A folder with other guards beneath it stays mounted and only loses its read-only flag.
    // Unmounting it would expose the hidden paths to a process whose working directory is inside
    // it.
    const auto is_beneath = [&](const Guard& other) { return is_within(other.path, entry->path); };
    if (!guard.hides && (std::ranges::any_of(plan.guards, is_beneath) ||
                         std::ranges::count(plan.overlaid, entry->path) > 0)) {
      mount_attr writable{.attr_clr = MOUNT_ATTR_RDONLY};
      if (plan.writable &&
          ::mount_setattr(entry->place.get(), "", AT_EMPTY_PATH, &writable, sizeof writable) != 0)
        return fail_errno("open", guard.path);
      continue;
    }
    // Unmounting by path is safe, because every folder above the entry is a mount point and cannot
    // have been renamed.
    if (::fchdir(top.get()) != 0 ||
        ::umount2(entry->path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) != 0)
      return fail_errno("open", guard.path);
  }
  return {};
}

}  // namespace carrel::launcher
