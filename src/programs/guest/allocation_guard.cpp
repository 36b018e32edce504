#include "programs/guest/allocation_guard.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "model/plan/default_limits.h"

namespace carrel::guest {

void answer_allocation(const WaitingCall& call) {
  const Fd file = call.copy_descriptor(0);
  const uint64_t length = call.argument(3);
  struct statfs disk{};
  if ((call.argument(1) & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE)) != 0 ||
      ::fstatfs(file.get(), &disk) != 0 || disk.f_type == TMPFS_MAGIC)
    return call.let_through();
  const auto block = static_cast<uint64_t>(disk.f_frsize);
  const uint64_t free_bytes = disk.f_bavail * block;
  if (free_bytes - std::min(free_bytes, length) >= disk_reserve(disk.f_blocks * block))
    return call.let_through();
  // On EOPNOTSUPP, programs write the bytes instead, and the watchdog counts those.
  call.finish(length > free_bytes / 2 ? ENOSPC : EOPNOTSUPP);
}

}  // namespace carrel::guest
