#pragma once

#include <cstdint>
#include <vector>

namespace carrel::guest {

// In order, and without the guest's own.
std::vector<uint16_t> listening_ports();

}  // namespace carrel::guest
