#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

// A local `git clone` makes a hard link to each object, and fails if the link's inode number is not
// the one that it saw just before. For a file of a lower layer, it never is.
namespace carrel::guest {

// Git copies the objects instead if a link fails with EXDEV, unless it was given `--local`.
bool is_git(pid_t thread);

// Git renames a file of this name in the new repository before it looks at any object.
inline constexpr std::string_view kGitConfigLock = "/config.lock";
// The folders of objects that `thread` is to link. Empty unless it runs `git clone --local`.
std::vector<std::string> objects_of_local_clone(pid_t thread);

}  // namespace carrel::guest
