#pragma once

#include <sys/types.h>
#include <cstdint>
#include <vector>

namespace carrel {

// Finding processes on a machine where Carrel can make no namespace.

std::vector<pid_t> list_processes();
std::vector<pid_t> list_threads(pid_t process);
// The list is complete only if `ancestor` is a subreaper; otherwise orphans are reparented outside
// its tree.
std::vector<pid_t> list_descendants(pid_t ancestor);

// A command's processes are marked by a special value of RLIMIT_LOCKS, which Linux has not enforced
// since 2.4. The limit is inherited, survives a change of user, and is readable by anyone.
inline constexpr uint64_t kFirstLimitMark = uint64_t{1} << 62U;
// Returns zero if the process has no mark or has gone.
uint64_t limit_mark_of(pid_t process);

// Kills and reaps the descendants of this process, which must be a subreaper. Also kills any
// process that an earlier guest marked.
void end_all_workloads();

}  // namespace carrel
