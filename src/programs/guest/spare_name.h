#pragma once

#include <functional>
#include <string>

#include "lib/base/fd.h"

// Keeps a file or a folder's entries under another name for a moment, so that none is lost if the
// sandbox ends meanwhile.
namespace carrel::guest {

// Runs `step`, which keeps what belongs at `path` beside it for a while, under the name that it is
// given, so that restore_interrupted_moves() can put that back. Both return 0 or an errno value.
int with_spare_name(const std::string& path, const std::function<int(const std::string&)>& step);

// Follows no link.
Fd open_inner_folder(int parent, const std::string& name);
// Moves each entry of one folder into the other. Returns 0 or an errno value.
int move_all(const Fd& from, const Fd& to);
// Returns the entries of the folder `spare` to the folder `name`, and removes the former.
void move_back(int parent, const std::string& spare, const std::string& name);

bool has_interrupted_moves();
// Makes each folder or file whole again that was being rebuilt when an earlier sandbox ended.
void restore_interrupted_moves();

}  // namespace carrel::guest
