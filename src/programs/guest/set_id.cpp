#include "programs/guest/set_id.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <vector>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/sandbox_paths.h"
#include "programs/guest/processes.h"

namespace carrel::guest {
namespace {

uint64_t mount_of(int folder, const char* path) noexcept {
  struct statx status{};
  ::statx(folder, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &status);
  return status.stx_mnt_id;
}

// Found when the guest starts, before any mount of the host's could be at these paths.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): only for want of memory.
std::vector own_mounts{mount_of(AT_FDCWD, "/"), mount_of(AT_FDCWD, "/usr"),
                       mount_of(AT_FDCWD, std::string(kRunFolder).c_str()),
                       mount_of(AT_FDCWD, "/dev")};

}  // namespace

bool is_on_own_mount(const Fd& file) {
  return std::ranges::count(own_mounts, mount_of(file.get(), "")) > 0;
}

void notice_new_usr() {
  // A mount of the host's can be at /usr itself, and then the launcher has covered nothing.
  if (struct statfs usr{}; ::statfs("/usr", &usr) == 0 && usr.f_type == OVERLAYFS_SUPER_MAGIC)
    own_mounts.push_back(mount_of(AT_FDCWD, "/usr"));
}

bool may_have_set_id(const Fd& file) {
  struct stat status{};
  return ::fstat(file.get(), &status) == 0 && (S_ISDIR(status.st_mode) || is_on_own_mount(file));
}

int change_mode_for(pid_t thread, const Fd& file, mode_t mode) {
  const std::optional<uint64_t> caller = file_system_uid(thread);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || !caller || (*caller != 0 && *caller != status.st_uid))
    return EPERM;
  return ::chmod(path_of(file.get()).c_str(), mode & 07777U) == 0 ? 0 : errno;
}

}  // namespace carrel::guest
