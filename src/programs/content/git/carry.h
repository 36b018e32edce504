#pragma once

#include "overlays/overlay.h"
#include "programs/content/git/library.h"

namespace carrel::git {

// Carries a sandbox's writes to a git folder over to the host: objects, refs and their logs, the
// index, and the settings that run nothing. All else stays in the sandbox. What has been carried
// leaves the upper layer, so that the host's later writes show.
//
// The sandbox must be frozen, or have ended, and confine_writes() must be in force.
struct Carry {
  overlays::Overlay& overlay;
  // An empty folder that may be written.
  std::string scratch;
  Fd scratch_folder;
  bool has_ended = false;
  // The objects stay in the upper layer too, because a process has some open.
  bool keeps_objects = false;
  // For the user.
  std::vector<std::string> remarks;
};

Result<> carry_over(Carry& carry);

// If the text of a .git file in `folder` of a submodule leads into a modules/ folder of the
// repository at `work_tree`, returns that git folder.
std::optional<std::string> module_named_by(std::string_view text, const std::string& folder,
                                           const std::string& work_tree);

}  // namespace carrel::git
