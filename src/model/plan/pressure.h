#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

// Decides which sandbox must give way when memory, processes or disk run short.
namespace carrel {

struct ResourceUse {
  uint64_t amount = 0;
  // Set only for a limit that no cgroup enforces.
  std::optional<uint64_t> limit;
};

struct Excess {
  // An index into the uses.
  size_t sandbox = 0;
  uint64_t amount = 0;
  bool is_over_own_limit = false;
  bool operator==(const Excess&) const = default;
};

// Returns the sandboxes that are over their limits. If there is none, and the reserve is touched,
// returns the largest, unless the shortage is mostly the host's own or no sandbox is large.
std::vector<Excess> find_excess(const std::vector<ResourceUse>& uses, uint64_t available,
                                uint64_t whole, uint64_t reserve);
// The least that all sandboxes must hold for a shortage to be put down to them.
uint64_t least_to_blame(uint64_t whole);

// Whether a tenant may store no further conversation or snapshot while the disk's reserve is
// touched. `stored` has the number of those for each tenant.
bool stores_too_many(const std::map<std::string, uint64_t>& stored, const std::string& tenant);

// Shares out the last of a disk. A writer is stopped once it has taken more than is left, so a
// flood leaves half, and a small writer goes on for as long as there is room.
class DiskShares {
 public:
  // `written` has the bytes that each writer has written since the last call, of which some may
  // have replaced others. Returns the writers to stop. Those `without_share` get only room to clear
  // up.
  std::vector<std::string> charge(uint64_t free_bytes,
                                  const std::map<std::string, uint64_t>& written,
                                  const std::set<std::string>& without_share = {});
  // Call this when room has come back.
  void refund(uint64_t free_bytes);
  bool is_over_share(const std::string& writer) const;
  // What was free at the last call. Unset before the first.
  std::optional<uint64_t> free_bytes() const { return free_bytes_; }

 private:
  struct Share {
    uint64_t taken = 0;
    uint64_t taken_when_stopped = 0;
  };
  std::optional<uint64_t> free_bytes_;
  std::map<std::string, Share> shares_;
};

}  // namespace carrel
