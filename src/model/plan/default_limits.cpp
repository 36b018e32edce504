#include "model/plan/default_limits.h"

#include <algorithm>

namespace carrel {

Limits default_limits(const MachineSize& size) {
  constexpr uint64_t kMebibyte = uint64_t{1} << 20U;
  return {.memory_bytes = size.memory_bytes / 2 / kMebibyte * kMebibyte,
          .processes = std::min<uint64_t>(4096, size.processes / 2)};
}

uint64_t memory_reserve(uint64_t memory_bytes) {
  return std::min(memory_bytes / 8, uint64_t{1} << 30U);
}

uint64_t process_reserve(uint64_t processes) { return std::min<uint64_t>(processes / 8, 1024); }

uint64_t disk_reserve(uint64_t disk_bytes) { return std::min(disk_bytes / 8, uint64_t{1} << 30U); }

}  // namespace carrel
