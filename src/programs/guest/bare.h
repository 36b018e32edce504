#pragma once

#include <sys/types.h>

namespace carrel::guest {

// On a rented machine, the machine is the sandbox. The guest runs *bare* there: as an ordinary
// process of its root, with no namespace, cgroup or filter of its own. This holds for the shim and
// for sudo too, which are the same file.
bool is_bare();

// Call this first in the guest itself, so that its children get the same answer.
pid_t guest_pid();

}  // namespace carrel::guest
