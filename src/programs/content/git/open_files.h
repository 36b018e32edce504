#pragma once

#include "overlays/overlay.h"

// The kernel keeps what it knows of an open file and of the folders above it. If such a file left
// the upper layer, the process that has it open would lose its writes or meet "Stale file handle".
namespace carrel::git {

struct OpenFiles {
  // Git is half way through something, so nothing may be carried over.
  bool is_git_busy = false;
  // A long-lived reader such as `git cat-file --batch` has objects open, which must stay.
  bool has_objects = false;
};

// The sandbox must be frozen.
OpenFiles find_open_files(const overlays::Overlay& overlay);
bool is_open_in_sandbox(const overlays::Overlay& overlay, const std::string& path);

}  // namespace carrel::git
