#include "programs/guest/foreign_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include "lib/base/bulk.h"
#include "lib/base/files.h"

namespace carrel::guest {

bool is_foreign(const std::string& path, Owner own) {
  // The kernel shows an id that has no counterpart as this one.
  constexpr uid_t kUnmapped = 65534;
  const Result<Fd> file = open_path(path, O_PATH | O_NOFOLLOW);
  struct stat status{};
  struct statfs mount{};
  return file && ::fstat(file->get(), &status) == 0 &&
         ((status.st_uid == kUnmapped && own.uid != kUnmapped) ||
          (status.st_gid == kUnmapped && own.gid != kUnmapped)) &&
         ::fstatfs(file->get(), &mount) == 0 && mount.f_type == OVERLAYFS_SUPER_MAGIC;
}

Result<> replace_with_copy(const std::string& path) {
  if (const Result<std::string> target = read_link(AT_FDCWD, path)) {
    if (::unlink(path.c_str()) == 0 && ::symlink(target->c_str(), path.c_str()) == 0) return {};
    return fail_errno("copy", path);
  }
  CARREL_TRY(const Fd from, open_path(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (::fstat(from.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  CARREL_TRY(const Fd folder, open_path(parent_of(path), O_PATH | O_DIRECTORY));
  CARREL_TRY(PendingFile copy, PendingFile::create(folder.get(), name_of(path), 0600));
  CARREL_CHECK(send_from_file(from.get(), copy.fd(), status.st_size, path));
  const std::array times{status.st_atim, status.st_mtim};
  if (::fchmod(copy.fd(), status.st_mode & 0777U) != 0 || ::futimens(copy.fd(), times.data()) != 0)
    return fail_errno("copy", path);
  return copy.commit();
}

void copy_foreign_files(const WaitingCall& waiting, std::span<const Zone> zones, Owner own) {
  if (std::ranges::none_of(zones, &Zone::has_foreign_files)) return;
  const PathCall* call = find_path_call(waiting.number());
  const auto first = call != nullptr ? first_argument(waiting, *call) : std::nullopt;
  if (!first || !changes_the_file_itself(first->act)) return;
  const std::optional<Place> place = place_of(waiting, *first, {});
  const Zone* zone = place ? zone_at(zones, place->path) : nullptr;
  // If the copy fails, so does the call.
  if (zone != nullptr && zone->access == Access::writable && is_foreign(place->path, own))
    std::ignore = replace_with_copy(place->path);
}

}  // namespace carrel::guest
