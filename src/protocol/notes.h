#pragma once

#include <variant>

#include "model/policy/network.h"
#include "model/policy/zones.h"
#include "protocol/shim.h"

namespace carrel::wire {

// What the daemon and a guest tell each other outside any call. Notes keep their order with calls,
// so rules hold for the next command, and a denial arrives before its command's reply. A `call` is
// the channel of the command that the process came from, or zero if that is not known.

// The guest answers from these by itself. The daemon trusts none of its answers: it checks each
// connection again.
struct Rules {
  std::vector<HostRule> allow;
  std::vector<Zone> zones;
  // As PEM, for programs to trust. Empty if no header is injected.
  std::string authority;
  // The stream passes no sockets, so connections must travel in frames.
  bool is_framed = false;
  CARREL_FIELDS(allow, zones, authority, is_framed)
};

// Answers a Dial with an errno value, or zero.
struct Dialled {
  uint32_t id = 0;
  uint8_t error = 0;
  CARREL_FIELDS(id, error)
};

// Only to a guest on the daemon's own machine, since it is by the clock that they share.
struct Lease {
  uint64_t until_ms = 0;
  CARREL_FIELDS(until_ms)
};

using DaemonNote = std::variant<Rules, Dialled, Lease>;

struct HostDenied {
  enum class How : uint8_t { connection, datagram, probe, last = probe };
  uint32_t call = 0;
  std::string host;
  // Zero for a look-up.
  uint16_t port = 0;
  How how = How::connection;
  // For a look-up, the start of the command line of the process that asked.
  std::string program;
  CARREL_FIELDS(call, host, port, how, program)
};

struct PathDenied {
  uint32_t call = 0;
  std::string path;
  bool is_hidden = false;
  bool is_folder = false;
  CARREL_FIELDS(call, path, is_hidden, is_folder)
};

struct Dial {
  uint32_t id = 0;
  uint32_t call = 0;
  std::string host;
  uint16_t port = 0;
  CARREL_FIELDS(id, call, host, port)
};

// Follows each Dial, with the far end of the program's connection attached if there is one.
struct Joined {
  uint32_t id = 0;
  // It waits for a CarryConnection instead.
  bool is_held = false;
  CARREL_FIELDS(id, is_held)
};

// The host has made or replaced a guarded path, so that no mount covers it.
struct GuardMissing {
  CARREL_FIELDS()
};

// A program calls for tools. `caller` is that of its command's Execute, or zero.
struct ShimWaiting {
  uint32_t id = 0;
  ShimKind kind = ShimKind::mcp;
  uint32_t call = 0;
  uint32_t caller = 0;
  CARREL_FIELDS(id, kind, call, caller)
};

using GuestNote = std::variant<HostDenied, PathDenied, Dial, Joined, GuardMissing, ShimWaiting>;

}  // namespace carrel::wire
