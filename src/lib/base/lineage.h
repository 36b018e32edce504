#pragma once

#include <sys/types.h>
#include <cstdint>
#include <vector>

namespace carrel {

// Finding processes on a machine where Carrel can make no namespace.

std::vector<pid_t> list_processes();
std::vector<pid_t> list_threads(pid_t process);
// All of them only if `ancestor` is a subreaper.
std::vector<pid_t> list_descendants(pid_t ancestor);

// A command's processes are marked by their limit on file locks, which Linux has not enforced since
// 2.4. It is inherited, outlasts a change of user, and anyone can read it.
inline constexpr uint64_t kFirstLimitMark = uint64_t{1} << 62U;
// Zero for a process that has none, or has gone.
uint64_t limit_mark_of(pid_t process);

// For a subreaper: kills and reaps its descendants, and kills whatever an earlier guest marked.
void end_all_workloads();

}  // namespace carrel
