#pragma once

#include <set>

#include "programs/content/changes/commits.h"

namespace carrel::changes {

// What `apply --branch` has made of a review mount so far.
struct Branches {
  // The newest comes first.
  std::vector<std::string> tips;
  // The paths at which they have the sandbox's changes.
  std::set<std::string> paths;

  static Branches of(const overlays::Overlay& overlay);
  Result<> store(const overlays::Overlay& overlay) const;
};

// Corrects the differences by what the host has committed since the sandbox made them. A file that
// the host has merged from one of the Branches starts anew from that version, and a change that
// undoes a commit is marked. A repository that cannot be read leaves the differences as they are.
void compare_with_history(MountChanges& mount, std::span<const overlays::Overlay> outside);

}  // namespace carrel::changes
