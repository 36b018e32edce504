#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>
#include "lib/base/fd.h"
#include "lib/base/lineage.h"

namespace carrel::guest {

// Every process in the sandbox but the guest.
std::vector<pid_t> list_workloads();
// Whether there is any, since orphans become the guest's children. This is much quicker.
bool has_children();
// The user whose rights a thread has over files. Returns nullopt if it has exited.
std::optional<uint64_t> file_system_uid(pid_t thread);

// Identifies the processes that belong to one command.
//
// Session and parent ids are not enough, because setsid and a double fork change both. So each
// command starts in a cgroup namespace of its own, which is inherited, needs no cgroup, and takes
// CAP_SYS_ADMIN to leave. A bare guest cannot create namespaces, and uses a resource limit as the
// mark instead (see lineage.h).
struct Mark {
  // Keeps the namespace alive, so that its inode number, `id`, cannot be reused.
  Fd held;
  // Zero if the process has no mark, or has exited.
  uint64_t id = 0;
};

Mark open_mark(pid_t process);
std::vector<pid_t> processes_with(const Mark& mark);
// Returns the id of the calling process's mark.
uint64_t own_mark();
Result<> take_on(const Mark& mark);
// Like clone(), but gives the child a new mark. The child must call keep_mark() first.
pid_t clone_marked(int (*run)(void*), void* stack, int flags, void* argument);
void keep_mark();
void send_own_mark(int socket);
// Replaces `mark` if another has been sent.
void receive_mark(const Fd& socket, Mark& mark);

// Kills a command that has not been reaped, with all its descendants, and returns their ids.
std::vector<pid_t> kill_command(pid_t command);
// Like kill_command(), for a command that has just been reaped. `mark` must have been opened while
// the command ran.
std::vector<pid_t> kill_descendants(pid_t command, const Mark& mark);

// Detaches from a stopped child. A child can make the guest its tracer with PTRACE_TRACEME, and
// would otherwise stay stopped for ever.
void release_tracee(pid_t pid, int stop_signal);

}  // namespace carrel::guest
