#include "programs/guest/movable_folder.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/foreign_files.h"
#include "programs/guest/spare_name.h"

namespace carrel::guest {
namespace {

int set_times(int parent, const std::string& name, const struct stat& status) {
  const std::array times{status.st_atim, status.st_mtim};
  return ::utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0 ? 0 : errno;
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

// Moves all that the folder holds into the new folder `spare`, which then takes its place.
int replace(int parent, const std::string& name, const std::string& spare,
            const struct stat& status) {
  if (::mkdirat(parent, spare.c_str(), 0700) != 0) return errno;
  const Fd folder = open_inner_folder(parent, name);
  const Fd rebuilt = open_inner_folder(parent, spare);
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

int rebuild(int parent, const std::string& path, const LinkedFileCopier& copy_linked) {
  const std::string name = name_of(path);
  struct stat status{};
  if (::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return errno;
  if (copy_linked && S_ISREG(status.st_mode) && status.st_nlink > 1) copy_linked(path);
  if (const int error = copy_to_upper(parent, name, status, true)) return error;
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
  const Fd folder = open_inner_folder(parent, name);
  // All the copying comes first, so that the folder is incomplete only for a moment.
  for (const std::string& inner :
       list_directory(folder.get()).value_or(std::vector<std::string>())) {
    if (const int error = rebuild(folder.get(), concat(path, "/", inner), copy_linked))
      return error;
  }
  return with_spare_name(
      path, [&](const std::string& spare) { return replace(parent, name, spare, status); });
}

}  // namespace

int copy_to_upper(int parent, const std::string& name, struct stat& status, bool may_replace) {
  // Setting a time makes the kernel copy it. The mtime is left alone, since it may be changing.
  const std::array times{status.st_atim, timespec{0, UTIME_OMIT}};
  if (::utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0) {
    const int error = errno;
    const bool is_refused = error == EOVERFLOW || error == EPERM || error == EACCES;
    if (!is_refused || !may_replace || !replace_with_copy(path_of(parent, name))) return error;
  }
  return ::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ? 0 : errno;
}

int make_movable(const std::string& path, const LinkedFileCopier& copy_linked) {
  const Result<Fd> parent = open_path(parent_of(path), O_PATH | O_DIRECTORY);
  return parent ? rebuild(parent->get(), path, copy_linked) : ENOENT;
}

}  // namespace carrel::guest
