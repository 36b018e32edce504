#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/plan/machine.h"

// Reads what the machine or a cgroup uses. All of these block.
namespace carrel::local {

// The daemon's own cgroup for a controller and those above it, as far as they can be seen.
std::vector<std::string> groups_above_daemon(Controller controller);

// The memory that the daemon can have: the machine's, within the limits of the cgroups above it.
class MemoryMeter {
 public:
  MemoryMeter();
  uint64_t total() const { return total_; }

  struct Reading {
    // By anyone, without caches. No sandbox can hold more than this.
    uint64_t used = 0;
    // This includes free swap.
    uint64_t available = 0;
  };
  Reading read() const;

 private:
  struct Cap {
    std::string group;
    uint64_t bytes = 0;
  };
  std::vector<Cap> caps_;
  uint64_t total_ = 0;
};

// The processes and threads that the daemon can have, within every limit above it.
class ProcessMeter {
 public:
  ProcessMeter();
  uint64_t total() const { return total_; }
  uint64_t available() const;

 private:
  uint64_t on_machine_ = 0;
  // The limits of the cgroups that have one.
  std::map<std::string, uint64_t> caps_;
  uint64_t total_ = 0;
};

// A cgroup's memory, without caches. Unset if there is no such group.
std::optional<uint64_t> memory_of_group(const std::string& group);

struct DiskRoom {
  uint64_t total = 0;
  // In proportion to the free inodes, if those are scarcer than the blocks.
  uint64_t free = 0;
};
DiskRoom room_on_disk(const std::string& folder);

}  // namespace carrel::local
