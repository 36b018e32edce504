#pragma once

#include <sys/types.h>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace carrel {

// Finding processes through /proc.

// The names in a folder of /proc that are numbers.
std::vector<pid_t> ids_among(const std::vector<std::string>& names);
std::vector<pid_t> list_processes();
std::vector<pid_t> list_threads(pid_t process);
// The list is complete only if `ancestor` is a subreaper; otherwise orphans are reparented outside
// its tree.
std::vector<pid_t> list_descendants(pid_t ancestor);

// Reads a line such as "RssAnon:  12 kB" from a file of /proc. Zero if there is none.
uint64_t status_bytes(std::string_view text, std::string_view key);

// A command's processes are marked by a special value of RLIMIT_LOCKS, which Linux has not enforced
// since 2.4. The limit is inherited, survives a change of user, and is readable by anyone.
inline constexpr uint64_t kFirstLimitMark = uint64_t{1} << 62U;
// Returns zero if the process has no mark or has gone.
uint64_t limit_mark_of(pid_t process);

// Kills and reaps the descendants of this process, which must be a subreaper. Also kills any
// process that an earlier guest marked.
void end_all_workloads();

}  // namespace carrel
