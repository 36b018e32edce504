#include "programs/guest/overlay_paths.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "lib/base/files.h"
#include "model/plan/machine.h"
#include "programs/guest/processes.h"

namespace carrel::guest {

bool is_in_overlay(const std::string& path) {
  struct statfs place{};
  return ::statfs(path.c_str(), &place) == 0 && place.f_type == OVERLAYFS_SUPER_MAGIC;
}

bool is_rename_within_overlay(pid_t thread, const std::string& from, const std::string& to) {
  const auto describe = [](const std::string& path) {
    struct statx status{};
    ::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_MNT_ID, &status);
    return status;
  };
  const struct statx parent = describe(parent_of(from));
  if (!is_in_overlay(from) || is_within(to, from) ||
      describe(from).stx_mnt_id != parent.stx_mnt_id ||
      describe(parent_of(to)).stx_mnt_id != parent.stx_mnt_id)
    return false;
  const std::optional<uint64_t> caller = file_system_uid(thread);
  return caller == 0 || caller == parent.stx_uid || (parent.stx_mode & (S_IWGRP | S_IWOTH)) != 0;
}

}  // namespace carrel::guest
