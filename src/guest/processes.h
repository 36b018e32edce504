#pragma once

#include <sys/types.h>

#include <vector>
#include "base/fd.h"

namespace carrel::guest {

// Every process in the sandbox but the guest.
std::vector<pid_t> list_workloads();
std::vector<pid_t> list_threads(pid_t process);

// Kills a command that has not been reaped, with all its descendants, and returns their ids.
//
// Sessions and parents say too little: setsid and a double fork shed both. So each command starts
// in a cgroup namespace of its own, which is inherited, needs no cgroup, and takes CAP_SYS_ADMIN to
// leave. Whatever is in that namespace came from the command.
std::vector<pid_t> kill_command(pid_t command);
// The same for one that has just been reaped, with the mark that was opened while it ran.
Fd open_mark(pid_t process);
std::vector<pid_t> kill_descendants(pid_t command, const Fd& mark);

// A child can make us its tracer with PTRACE_TRACEME, and would then stay stopped for ever.
void release_tracee(pid_t pid, int stop_signal);

}  // namespace carrel::guest
