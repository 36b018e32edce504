#pragma once

#include "model/environment/accounts.h"
#include "programs/guest/path_walk.h"

// Overlayfs cannot copy up a file whose owner or group has no id in the sandbox. So before a
// program changes one, the guest replaces it by a copy.
namespace carrel::guest {

bool is_foreign(const std::string& path, Owner own);
Result<> replace_with_copy(const std::string& path);

// Copies the foreign files that the call is about to change in the mounts' overlays.
void copy_foreign_files(const WaitingCall& waiting, std::span<const Zone> zones, Owner own);

}  // namespace carrel::guest
