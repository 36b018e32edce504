#pragma once

#include <cstdint>

#include "model/environment/environment.h"
#include "model/plan/machine.h"

namespace carrel {

// What a sandbox gets unless its environment says otherwise.
Limits default_limits(const MachineSize& size);

// What all sandboxes together leave to the daemon and the host, out of that much.
uint64_t memory_reserve(uint64_t memory_bytes);
uint64_t process_reserve(uint64_t processes);
uint64_t disk_reserve(uint64_t disk_bytes);

}  // namespace carrel
