#pragma once

#include <cstdint>
#include <string_view>

namespace carrel::wire {

// How carrel-host makes up for what a vendor's machine lacks. Each option is an argument of
// carrel-host.
struct HostOptions {
  // The stream has no back-pressure towards carrel-host, and is dropped if too much is under way.
  // carrel-host then writes only a little ahead of what the daemon has acknowledged.
  bool is_paced = false;
  // The sandbox gets a network namespace of its own, which has only loopback.
  bool shuts_network = false;
};
inline constexpr std::string_view kPacedArgument = "--paced";
inline constexpr std::string_view kShutNetworkArgument = "--shut-network";

// On a paced stream, the daemon's bytes come in pieces that each begin with this header. Both
// machines have one architecture, so it travels as it lies in memory. carrel-host's own bytes are
// not framed.
struct PacedHeader {
  // How many more of carrel-host's bytes have arrived.
  uint32_t acknowledged = 0;
  // The size of the piece that follows.
  uint32_t length = 0;
};

}  // namespace carrel::wire
