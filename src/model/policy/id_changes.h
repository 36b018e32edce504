#pragma once

#include <array>
#include <cstdint>
#include <expected>

namespace carrel {

// A process's user ids, or its group ids.
struct IdSet {
  uint32_t real = 0;
  uint32_t effective = 0;
  uint32_t saved = 0;
  bool operator==(const IdSet&) const = default;
};

struct IdChange {
  // setuid(2), setreuid(2) and setresuid(2), or their counterparts for groups.
  enum class Call : uint8_t { set, set_two, set_three };
  static constexpr uint32_t kUnchanged = UINT32_MAX;

  Call call = Call::set;
  // Those that the call does not take are ignored.
  std::array<uint32_t, 3> arguments{};
};

// Applies the kernel's rules. The error is an errno value.
std::expected<IdSet, int> changed_ids(const IdSet& now, IdChange change, bool is_privileged);

}  // namespace carrel
