#pragma once

#include "model/environment/accounts.h"
#include "programs/guest/path_walk.h"

namespace carrel::guest {

// Under root's daemon, only the sandbox's user has an id in an rw mount, so the kernel lets root
// make nothing there. The guest makes it as that user instead, and lets a chown succeed without
// effect. Returns false, having done nothing, for any other call, and for one that `zones` forbid.
bool answer_root_in_mount(const WaitingCall& waiting, std::span<const Zone> zones, Owner user);

}  // namespace carrel::guest
