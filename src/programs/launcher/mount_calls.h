#pragma once

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel::launcher {

// The kernel's mount calls, on descriptors, so that no path is looked up twice.

// Returns an O_PATH descriptor. `resolve` takes the RESOLVE_* flags of openat2.
Result<Fd> open_place(int folder, const std::string& path, uint64_t resolve, int flags = 0);
// Returns a detached copy of the mount at `place`, including all mounts beneath it.
Result<Fd> copy_tree(const Fd& place);
// Sets MOUNT_ATTR_* flags on every mount in the tree. If `id_map` is not null, file owners are
// mapped through that user namespace.
Result<> restrict_tree(const Fd& tree, uint64_t attributes, const Fd* id_map = nullptr);
Result<> attach_tree(const Fd& tree, const Fd& place);
// Makes the kernel forget what it has cached of an overlay's layers.
Result<> remount(const std::string& target);

}  // namespace carrel::launcher
