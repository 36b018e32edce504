#include "programs/guest/allocation_guard.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "model/plan/default_limits.h"

namespace carrel::guest {

void answer_allocation(const WaitingCall& call) {
  const Fd file = call.copy_descriptor(0);
  const uint64_t length = call.argument(3);
  struct stat status{};
  struct statvfs disk{};
  struct statvfs own{};
  // An overlay gives the figures of the disk beneath it, so the size tells the sandbox's own disk.
  if ((call.argument(1) & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE)) != 0 ||
      ::fstat(file.get(), &status) != 0 || ::fstatvfs(file.get(), &disk) != 0 ||
      ::statvfs("/", &own) != 0 || disk.f_blocks != own.f_blocks)
    return call.let_through();
  const bool has_its_blocks = call.argument(2) + length <= static_cast<uint64_t>(status.st_size) &&
                              status.st_blocks * S_BLKSIZE >= status.st_size;
  const uint64_t free_bytes = disk.f_bavail * disk.f_frsize;
  const uint64_t left = free_bytes - std::min(free_bytes, length);
  const uint64_t reserve = disk_reserve(disk.f_blocks * disk.f_frsize);
  // Small ones go on into the reserve, but not to its end, since no watchdog counts them.
  if (has_its_blocks || left >= (length <= free_bytes / 8 ? reserve / 8 : reserve))
    return call.let_through();
  // On EOPNOTSUPP, programs write the bytes instead, and the watchdog counts those.
  call.finish(length > free_bytes / 2 ? ENOSPC : EOPNOTSUPP);
}

}  // namespace carrel::guest
