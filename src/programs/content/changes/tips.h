#pragma once

#include <map>

#include "overlays/overlay.h"

namespace carrel::changes {

// Commits' ids, by what leads to each: "HEAD", a branch's name, "stash", "stash-N", "autostash",
// "worktree-NAME" or "tag-NAME". A value that is no id must be ignored.
using Tips = std::map<std::string, std::string>;

// Finds every place where a sandbox's git may keep work. `git_folder` is a path in the overlay, and
// `head` is the commit that the sandbox has checked out.
Tips find_tips(const overlays::Overlay& overlay, const std::string& git_folder,
               const std::string& head);

}  // namespace carrel::changes
