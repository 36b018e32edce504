#pragma once

#include <map>
#include <set>

#include "overlays/overlay.h"

namespace carrel::changes {

// Commits' ids, by what leads to each: "HEAD", a branch's name, "stash", "stash-N", "autostash",
// "worktree-NAME" or "notes-NAME". A value that is no id must be ignored.
using Tips = std::map<std::string, std::string>;

// Every place where a sandbox's git may keep work.
struct SandboxRefs {
  Tips tips;
  // The values of the tags that it has written, by name. They include those that it has fetched.
  std::map<std::string, std::string> tags;
  // Each commit that one of its worktrees has had checked out.
  std::set<std::string> checked_out;
};

// `git_folder` is a path in the overlay, and `head` is the commit that the sandbox has checked out.
SandboxRefs find_refs(const overlays::Overlay& overlay, const std::string& git_folder,
                      const std::string& head);

}  // namespace carrel::changes
