#include "programs/guest/movable_folder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <array>
#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/processes.h"

namespace carrel::guest {
namespace {

Fd enter(int parent, const std::string& name) {
  return open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW).value_or(Fd());
}

std::vector<std::string> names_of(const Fd& folder) {
  return list_directory(folder.get()).value_or(std::vector<std::string>());
}

int set_times(int parent, const std::string& name, const struct stat& status) {
  const std::array times{status.st_atim, status.st_mtim};
  return ::utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0 ? 0 : errno;
}

// Copies an entry into the upper layer, and describes it as it is there.
int copy_up(int parent, const std::string& name, struct stat& status) {
  if (::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return errno;
  // Any change of an entry's times makes the kernel copy it.
  if (const int error = set_times(parent, name, status)) return error;
  return ::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ? 0 : errno;
}

int move_all(const Fd& from, const Fd& to) {
  for (const std::string& name : names_of(from)) {
    if (::renameat(from.get(), name.c_str(), to.get(), name.c_str()) != 0) return errno;
  }
  return 0;
}

int rebuild(int parent, const std::string& name) {
  struct stat status{};
  if (const int error = copy_up(parent, name, status)) return error;
  // Overlayfs gives a folder that is in several layers a link count of 1.
  if (!S_ISDIR(status.st_mode) || status.st_nlink != 1) return 0;
  const std::string spare = ".carrel-move-" + random_id();
  // On btrfs every folder has that count, so only the kernel's refusal is sure.
  if (::renameat(parent, name.c_str(), parent, spare.c_str()) == 0)
    return ::renameat(parent, spare.c_str(), parent, name.c_str()) == 0 ? 0 : errno;
  if (errno != EXDEV) return errno;
  const Fd folder = enter(parent, name);
  // All the copying comes first, so that the folder is incomplete only for a moment.
  for (const std::string& inner : names_of(folder)) {
    if (const int error = rebuild(folder.get(), inner)) return error;
  }
  if (::mkdirat(parent, spare.c_str(), 0700) != 0) return errno;
  const Fd rebuilt = enter(parent, spare);
  int error = move_all(folder, rebuilt);
  if (error == 0 && (::fchown(rebuilt.get(), status.st_uid, status.st_gid) != 0 ||
                     ::fchmod(rebuilt.get(), status.st_mode & 07777U) != 0 ||
                     ::renameat(parent, spare.c_str(), parent, name.c_str()) != 0))
    error = errno;
  if (error == 0) return set_times(parent, name, status);
  move_all(rebuilt, folder);
  ::unlinkat(parent, spare.c_str(), AT_REMOVEDIR);
  return error;
}

}  // namespace

bool is_rename_within_overlay(pid_t thread, const std::string& from, const std::string& to) {
  const auto describe = [](const std::string& path) {
    struct statx status{};
    ::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_MNT_ID, &status);
    return status;
  };
  const struct statx parent = describe(parent_of(from));
  struct statfs place{};
  if (::statfs(from.c_str(), &place) != 0 || place.f_type != OVERLAYFS_SUPER_MAGIC ||
      is_within(to, from) || describe(from).stx_mnt_id != parent.stx_mnt_id ||
      describe(parent_of(to)).stx_mnt_id != parent.stx_mnt_id)
    return false;
  const std::optional<uint64_t> caller = file_system_uid(thread);
  return caller == 0 || caller == parent.stx_uid || (parent.stx_mode & (S_IWGRP | S_IWOTH)) != 0;
}

int make_movable(const std::string& path) {
  const Result<Fd> parent = open_path(parent_of(path), O_PATH | O_DIRECTORY);
  return parent ? rebuild(parent->get(), name_of(path)) : ENOENT;
}

}  // namespace carrel::guest
