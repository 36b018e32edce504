#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace carrel::guest {

bool is_in_overlay(const std::string& path);
// False if the kernel would refuse `thread` this rename, or allow it, whatever layers `from` is in.
bool is_rename_within_overlay(pid_t thread, const std::string& from, const std::string& to);

// Lets the kernel rename a folder of an overlay. It refuses with EXDEV while any part of the folder
// is in a lower layer, so this rebuilds the folder in the upper layer, under the same name. Blocks,
// and returns 0 or an errno value.
int make_movable(const std::string& path);

// Runs `step`, which keeps what belongs at `path` beside it for a while, under the name that it is
// given, so that restore_interrupted_moves() can put that back. Both return 0 or an errno value.
int with_spare_name(const std::string& path, const std::function<int(const std::string&)>& step);
bool has_interrupted_moves();
// Makes each folder or file whole again that was being rebuilt when an earlier sandbox ended.
void restore_interrupted_moves();

}  // namespace carrel::guest
