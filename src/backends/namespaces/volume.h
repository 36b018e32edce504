#pragma once

#include <string>

#include "lib/base/fd.h"
#include "model/plan/machine.h"

// A volume is a disk with a size limit: an ext4 file system in a file, so that the kernel enforces
// the limit at every write. Only root can mount a volume. These calls block.
namespace carrel::local {

// Returns why this machine cannot have volumes, or an empty string if it can.
std::string find_volume_problem(const HostIds& ids);

// The size of the volume file for `limit`. An existing file's size therefore shows which limit it
// was made for.
uint64_t volume_size(uint64_t limit);

struct Volume {
  // A detached mount. The kernel unmounts it and frees its loop device when its last user is gone,
  // so a crash cannot leave it behind.
  Fd mount;
  Fd file;
};

// Makes the file, with room for exactly `limit` bytes, and mounts it.
Result<Volume> create_volume(const std::string& path, uint64_t limit);
// Allocates the whole file on the host before mounting it. Otherwise the host could run out of
// space later, and writes that had succeeded in the sandbox would be lost.
Result<Volume> mount_volume(const std::string& path);
// Unmounts the volume, and returns to the host all the space that holds no data.
void unmount_volume(Volume volume);

// Empties /tmp, removes the spare folders and creates any missing layer folders. The spares reserve
// the few inodes and blocks that mounting an overlay needs, so that a sandbox whose disk is full
// can still start and delete something.
Result<> make_volume_ready(const Fd& mount, const HostIds& ids);
// Recreates the spare folders. Call this once the overlays are mounted.
void restore_spares(const Fd& mount);

}  // namespace carrel::local
