#pragma once

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel::launcher {

// The kernel's mount calls, on descriptors, so that no path is looked up twice.

// An O_PATH descriptor. `resolve` takes the flags of openat2.
Result<Fd> open_place(int folder, const std::string& path, uint64_t resolve, int flags = 0);
// A detached copy, with all that is mounted beneath.
Result<Fd> copy_tree(const Fd& place);
// Adds MOUNT_ATTR flags, throughout. With `id_map`, owners are seen through that user namespace.
Result<> restrict_tree(const Fd& tree, uint64_t attributes, const Fd* id_map = nullptr);
Result<> attach_tree(const Fd& tree, const Fd& place);

}  // namespace carrel::launcher
