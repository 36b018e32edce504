#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace carrel::local {

// What the watchdog's thread knows of a sandbox.
struct WatchedSandbox {
  pid_t guest = 0;
  std::string disk;
  // TENANT/CONVERSATION
  std::string owner;
  std::vector<std::string> memory_groups;
  // The default, unless the environment sets or lifts the limit.
  std::optional<uint64_t> memory_limit;
  bool guards_disk = true;

  std::string tenant() const { return owner.substr(0, owner.find('/')); }
};

// A sandbox that takes a resource again as fast as it loses processes is ended after this many
// tries.
inline constexpr int kMostStrikes = 20;

// What to do about one sandbox.
struct Intervention {
  // An index into the watched sandboxes.
  size_t sandbox = 0;
  // By their ids in the sandbox. Empty to end the whole sandbox.
  std::vector<pid_t> victims;
  // Completes "because".
  std::string cause;
  bool is_for_memory = false;
};

struct Inspection {
  std::vector<Intervention> interventions;
  // How many more bytes can be taken before another look is needed.
  uint64_t headroom = 0;
};

}  // namespace carrel::local
