#include "programs/launcher/mount_calls.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include "lib/base/files.h"

namespace carrel::launcher {

Result<Fd> open_place(int folder, const std::string& path, uint64_t resolve, int flags) {
  Fd place = open_resolved(folder, path.empty() ? "." : path, O_PATH | flags, resolve);
  if (!place) return fail_errno("open", path);
  return place;
}

Result<Fd> copy_tree(const Fd& place) {
  Fd tree(::open_tree(place.get(), "",
                      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE));
  if (!tree) return fail_errno("copy a mount");
  return tree;
}

Result<> restrict_tree(const Fd& tree, uint64_t attributes, const Fd* id_map) {
  mount_attr wanted{.attr_set = attributes | (id_map != nullptr ? MOUNT_ATTR_IDMAP : 0),
                    .propagation = MS_PRIVATE,
                    .userns_fd = id_map != nullptr ? static_cast<uint64_t>(id_map->get()) : 0};
  if (::mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &wanted, sizeof wanted) == 0)
    return {};
  if (id_map == nullptr) return fail_errno("restrict a mount");
  return fail(Code::unenforceable,
              fail_errno("map its owner to the sandbox's user").error().message,
              "a root daemon needs id-mapped mounts of the source and of all that is mounted "
              "beneath it, which ext4, XFS and Btrfs have; "
              "or run Carrel as the source's owner");
}

Result<> attach_tree(const Fd& tree, const Fd& place) {
  if (::move_mount(tree.get(), "", place.get(), "",
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0)
    return {};
  return fail_errno("attach a mount");
}

Result<> remount(const std::string& target) {
  CARREL_TRY(const Fd place, open_place(AT_FDCWD, target, RESOLVE_NO_MAGICLINKS));
  struct statfs status{};
  if (::fstatfs(place.get(), &status) != 0 || status.f_type != OVERLAYFS_SUPER_MAGIC)
    return fail_errno("refresh", target, EINVAL);
  const Fd context(::fspick(place.get(), "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH));
  if (context && ::fsconfig(context.get(), FSCONFIG_CMD_RECONFIGURE, nullptr, nullptr, 0) == 0)
    return {};
  return fail_errno("refresh", target);
}

}  // namespace carrel::launcher
