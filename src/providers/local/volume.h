#pragma once

#include <string>

#include "base/fd.h"
#include "core/machine.h"

// A disk under a limit is a file system of its own, in a sparse file, so the kernel enforces the
// limit at every write. Only root can mount one. These calls block.
namespace carrel::local {

// Why this machine cannot have volumes; empty if it can.
std::string find_volume_problem(const HostIds& ids);

// The size of the file for a limit. It tells which limit an existing volume was made for.
uint64_t volume_size(uint64_t limit);

// Makes the file, with room for exactly `limit` bytes, and mounts it.
Result<Fd> create_volume(const std::string& path, uint64_t limit);
// The mount is attached nowhere. It ends, and frees its loop device, with its last user, so no
// crash can leave it behind.
Result<Fd> mount_volume(const std::string& path);

// Makes the layers' folders if they are missing, and empties /tmp.
Result<> make_volume_ready(const Fd& mount, const HostIds& ids);

}  // namespace carrel::local
