#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <functional>
#include <string>

namespace carrel::guest {

inline bool is_out_of_room(int error) { return error == ENOSPC || error == EDQUOT; }

// Copies the entry that `status` describes into the upper layer, unless it is there already, and
// describes it as it is there. With `may_replace`, a file that the kernel will not copy is replaced
// by a copy. Returns 0 or an errno value.
int copy_to_upper(int parent, const std::string& name, struct stat& status, bool may_replace);

// Copies up a file with hard links. A process whose system calls are watched needs none.
using LinkedFileCopier = std::function<void(const std::string& path)>;

// Lets the kernel rename a folder of an overlay. It refuses with EXDEV while any part of the folder
// is in a lower layer, so this rebuilds the folder in the upper layer, under the same name. Blocks,
// and returns 0 or an errno value.
int make_movable(const std::string& path, const LinkedFileCopier& copy_linked = {});

}  // namespace carrel::guest
