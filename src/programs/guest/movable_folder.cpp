#include "programs/guest/movable_folder.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include <array>
#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/foreign_files.h"
#include "programs/guest/processes.h"

namespace carrel::guest {
namespace {

// The start of the name of a folder that is being rebuilt. Meanwhile a link in "/", of that name
// and the suffix, leads to the folder that it is to replace.
constexpr std::string_view kSparePrefix = ".carrel-move-";
constexpr std::string_view kRecordSuffix = ".record";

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
  const int error = set_times(parent, name, status);
  const bool is_refused = error == EOVERFLOW || error == EPERM || error == EACCES;
  if (error != 0 && !(is_refused && replace_with_copy(path_of(parent, name)))) return error;
  return ::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ? 0 : errno;
}

int move_all(const Fd& from, const Fd& to) {
  for (const std::string& name : names_of(from)) {
    if (::renameat(from.get(), name.c_str(), to.get(), name.c_str()) != 0) return errno;
  }
  return 0;
}

void copy_attributes(const Fd& from, const Fd& to) {
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(std::max<ssize_t>(::flistxattr(from.get(), names.data(), names.size()), 0));
  for (const std::string_view name : split(names, '\0')) {
    std::string value(XATTR_SIZE_MAX, '\0');
    const std::string key(name);
    const ssize_t size = ::fgetxattr(from.get(), key.c_str(), value.data(), value.size());
    if (size >= 0) ::fsetxattr(to.get(), key.c_str(), value.data(), size, 0);
  }
}

void move_back(int parent, const std::string& spare, const std::string& name) {
  move_all(enter(parent, spare), enter(parent, name));
  ::unlinkat(parent, spare.c_str(), AT_REMOVEDIR);
}

// Moves all that the folder holds into the new folder `spare`, which then takes its place.
int replace(int parent, const std::string& name, const std::string& spare,
            const struct stat& status) {
  if (::mkdirat(parent, spare.c_str(), 0700) != 0) return errno;
  const Fd folder = enter(parent, name);
  const Fd rebuilt = enter(parent, spare);
  copy_attributes(folder, rebuilt);
  int error = ::fchown(rebuilt.get(), status.st_uid, status.st_gid) == 0 ? move_all(folder, rebuilt)
                                                                         : errno;
  if (error == 0 && (::fchmod(rebuilt.get(), status.st_mode & 07777U) != 0 ||
                     ::renameat(parent, spare.c_str(), parent, name.c_str()) != 0))
    error = errno;
  if (error == 0) return set_times(parent, name, status);
  move_back(parent, spare, name);
  return error;
}

int rebuild(int parent, const std::string& path) {
  const std::string name = name_of(path);
  struct stat status{};
  if (const int error = copy_up(parent, name, status)) return error;
  // Overlayfs gives a folder that is in several layers a link count of 1.
  if (!S_ISDIR(status.st_mode) || status.st_nlink != 1) return 0;
  // On btrfs every folder has that count, so only the kernel's refusal is sure.
  const int refusal = with_spare_name(path, [&](const std::string& spare) {
    return ::renameat(parent, name.c_str(), parent, spare.c_str()) == 0 &&
                   ::renameat(parent, spare.c_str(), parent, name.c_str()) == 0
               ? 0
               : errno;
  });
  if (refusal != EXDEV) return refusal;
  const Fd folder = enter(parent, name);
  // All the copying comes first, so that the folder is incomplete only for a moment.
  for (const std::string& inner : names_of(folder)) {
    if (const int error = rebuild(folder.get(), concat(path, "/", inner))) return error;
  }
  return with_spare_name(
      path, [&](const std::string& spare) { return replace(parent, name, spare, status); });
}

bool is_record_of_move(std::string_view name) {
  return name.starts_with(kSparePrefix) && name.ends_with(kRecordSuffix);
}

}  // namespace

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

int make_movable(const std::string& path) {
  const Result<Fd> parent = open_path(parent_of(path), O_PATH | O_DIRECTORY);
  return parent ? rebuild(parent->get(), path) : ENOENT;
}

int with_spare_name(const std::string& path, const std::function<int(const std::string&)>& step) {
  const std::string spare = concat(kSparePrefix, random_id());
  const std::string record = concat("/", spare, kRecordSuffix);
  if (::symlink(path.c_str(), record.c_str()) != 0) return errno;
  const int error = step(spare);
  ::unlink(record.c_str());
  return error;
}

bool has_interrupted_moves() { return std::ranges::any_of(names_in("/"), is_record_of_move); }

void restore_interrupted_moves() {
  for (const std::string& record : names_in("/")) {
    if (!is_record_of_move(record)) continue;
    const std::string spare = record.substr(0, record.size() - kRecordSuffix.size());
    const std::string path = read_link(AT_FDCWD, "/" + record).value_or("/");
    const Fd parent = open_path(parent_of(path), O_PATH | O_DIRECTORY).value_or(Fd());
    if (is_in_overlay(path_of(parent.get())) &&
        ::renameat(parent.get(), spare.c_str(), parent.get(), name_of(path).c_str()) != 0)
      move_back(parent.get(), spare, name_of(path));
    // A rename between two names of one file leaves both.
    if (is_in_overlay(path_of(parent.get())) && exists(path))
      ::unlinkat(parent.get(), spare.c_str(), 0);
    ::unlink(("/" + record).c_str());
  }
}

}  // namespace carrel::guest
