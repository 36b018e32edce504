#pragma once

#include <functional>
#include <string>

namespace carrel::guest {

// Copies up a file with hard links. A process whose system calls are watched needs none.
using LinkedFileCopier = std::function<void(const std::string& path)>;

// Lets the kernel rename a folder of an overlay. It refuses with EXDEV while any part of the folder
// is in a lower layer, so this rebuilds the folder in the upper layer, under the same name. Blocks,
// and returns 0 or an errno value.
int make_movable(const std::string& path, const LinkedFileCopier& copy_linked = {});

}  // namespace carrel::guest
