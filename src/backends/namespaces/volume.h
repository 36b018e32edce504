#pragma once

#include <string>

#include "lib/base/fd.h"
#include "model/plan/machine.h"

// A disk under a limit is a file system of its own, in a file, so the kernel enforces the
// limit at every write. Only root can mount one. These calls block.
namespace carrel::local {

// Why this machine cannot have volumes; empty if it can.
std::string find_volume_problem(const HostIds& ids);

// The size of the file for a limit. It tells which limit an existing volume was made for.
uint64_t volume_size(uint64_t limit);

struct Volume {
  // Attached nowhere. It ends, and frees its loop device, with its last user, so no crash can leave
  // it behind.
  Fd mount;
  Fd file;
};

// Makes the file, with room for exactly `limit` bytes, and mounts it.
Result<Volume> create_volume(const std::string& path, uint64_t limit);
// Claims the whole file's space first. If the host ran out later, writes that had succeeded inside
// would be lost.
Result<Volume> mount_volume(const std::string& path);
// Gives back to the host all the space that holds no data.
void unmount_volume(Volume volume);

// Empties /tmp, and frees the spare folders: mounting an overlay needs a few inodes and blocks, and
// a sandbox that has used up all must still start, so that it can remove something.
Result<> make_volume_ready(const Fd& mount, const HostIds& ids);
// Once the overlays are mounted.
void restore_spares(const Fd& mount);

}  // namespace carrel::local
