#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/base/fd.h"

namespace carrel::local {

// A sandbox's processes, through its own /proc, so that no mistake can reach one of the host's. Ids
// are the sandbox's, in which the guest is 1. All calls block.
class SandboxProcesses {
 public:
  // `guest` is the host's id. There are no processes until the guest has entered its root.
  explicit SandboxProcesses(pid_t guest);

  std::vector<pid_t> workloads() const;

  struct Memory {
    uint64_t own = 0;
    // Mapped from a file in memory, which may be one of /dev/shm.
    uint64_t shared = 0;
  };
  // Counts pages that processes share once for each. With `is_exact`, which is much slower, it
  // shares them out.
  Memory memory_of(pid_t process, bool is_exact) const;
  // What the files in /dev/shm and /run hold.
  uint64_t memory_in_files() const;
  // The bytes that a process, and the children that it has reaped, have written to disks.
  uint64_t written_by(pid_t process) const;
  // The ids of the mounts that write to the state folder's disk. Unset if no mount writes
  // elsewhere.
  std::optional<std::set<std::string>> mounts_of_own_disk() const;
  bool has_file_to_write(pid_t process, const std::set<std::string>& mounts) const;

  void set_oom_score(pid_t process, uint32_t score) const;
  bool kill(pid_t process, int signal) const;
  uint64_t threads_of(pid_t process) const;
  bool is_file_call(pid_t process) const;
  bool holds_memory(pid_t process) const;

 private:
  std::string read(pid_t process, std::string_view file) const;

  Fd root_;
  Fd proc_;
};

}  // namespace carrel::local
