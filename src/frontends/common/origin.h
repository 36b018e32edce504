#pragma once

#include <cstdint>

namespace carrel::frontends {

// Where a connection comes from: the owner's socket, the port, or another node.
enum class Origin : uint8_t { local, remote, node };

}  // namespace carrel::frontends
