#pragma once

#include <sys/types.h>

#include <vector>
#include "lib/base/fd.h"
#include "lib/base/lineage.h"

namespace carrel::guest {

// Every process in the sandbox but the guest.
std::vector<pid_t> list_workloads();

// What tells the processes of one command from all others.
//
// Sessions and parents say too little: setsid and a double fork shed both. So each command starts
// in a cgroup namespace of its own, which is inherited, needs no cgroup, and takes CAP_SYS_ADMIN to
// leave. A bare guest can make none, and uses a limit instead (see lineage.h).
struct Mark {
  // So that the number cannot pass to another namespace.
  Fd held;
  // Zero for a process that has none, or has gone.
  uint64_t id = 0;
};

Mark open_mark(pid_t process);
// That of the calling process.
uint64_t own_mark();
Result<> take_on(const Mark& mark);
// As clone(), with a new mark for the child. That must call keep_mark() first.
pid_t clone_marked(int (*run)(void*), void* stack, int flags, void* argument);
void keep_mark();

// Kills a command that has not been reaped, with all its descendants, and returns their ids.
std::vector<pid_t> kill_command(pid_t command);
// The same for one that has just been reaped, with the mark that was opened while it ran.
std::vector<pid_t> kill_descendants(pid_t command, const Mark& mark);

// A child can make us its tracer with PTRACE_TRACEME, and would then stay stopped for ever.
void release_tracee(pid_t pid, int stop_signal);

}  // namespace carrel::guest
