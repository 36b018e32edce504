#pragma once

#include <sys/types.h>

namespace carrel::guest {

// Whether the guest runs bare. On a rented machine the whole machine is the sandbox, and the guest
// is an ordinary root process with no namespace, cgroup or seccomp filter of its own. The shim and
// sudo are the same executable, and get the same answer.
bool is_bare();

// The guest's process id. The first call caches getpid(), so the guest must call this before it
// starts any child.
pid_t guest_pid();

}  // namespace carrel::guest
