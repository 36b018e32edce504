#pragma once

#include <sys/types.h>

#include <string>

namespace carrel::guest {

// False if the kernel would refuse `thread` this rename, or allow it, whatever layers `from` is in.
bool is_rename_within_overlay(pid_t thread, const std::string& from, const std::string& to);

// Lets the kernel rename a folder of an overlay. It refuses with EXDEV while any part of the folder
// is in a lower layer, so this rebuilds the folder in the upper layer, under the same name. Blocks,
// and returns 0 or an errno value.
int make_movable(const std::string& path);
bool has_interrupted_moves();
// Makes each folder whole again that was being rebuilt when an earlier sandbox ended.
void restore_interrupted_moves();

}  // namespace carrel::guest
