#pragma once

#include "programs/content/changes/commits.h"

namespace carrel::changes {

// Corrects the differences by what the host has committed since the sandbox made them. A file that
// the host has merged from a branch of the sandbox's starts anew from there, and a change that
// undoes a commit is marked. A repository that cannot be read leaves the differences as they are.
void compare_with_history(MountChanges& mount, std::span<const overlays::Overlay> outside);

}  // namespace carrel::changes
