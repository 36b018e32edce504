#pragma once

#include <variant>

#include "model/policy/network.h"
#include "model/policy/zones.h"
#include "protocol/shim.h"

namespace carrel::wire {

// What the daemon and a guest tell each other outside any call. Notes keep their order with calls,
// so rules hold for the next command, and a denial arrives before its command's reply. A `call` is
// the channel of the command that the process came from, or zero if that is not known.

// The boundary's rules, from which the guest decides without asking the daemon. The daemon does not
// trust those decisions: it checks each connection again.
struct Rules {
  std::vector<HostRule> allow;
  std::vector<Zone> zones;
  // The certificate authority, as PEM, that programs in the sandbox should trust. Empty if the
  // daemon ends no TLS.
  std::string authority;
  // True if the link cannot pass sockets, so that connections must travel in frames.
  bool is_framed = false;
  GitSettings git;
  // See client_files().
  std::map<std::string, std::string> client_files;
  bool lends_ssh_agent = false;
  CARREL_FIELDS(allow, zones, authority, is_framed, git, client_files, lends_ssh_agent)
};

// Answers a Dial with an errno value, or zero.
struct Dialled {
  uint32_t id = 0;
  uint8_t error = 0;
  CARREL_FIELDS(id, error)
};

// When the node's lease runs out, by the monotonic clock. Sent only to a guest on the daemon's own
// machine, because they must share that clock.
struct Lease {
  uint64_t until_ms = 0;
  CARREL_FIELDS(until_ms)
};

// Answers a UsrNeeded, whether or not /usr could be made writable.
struct UsrReady {
  CARREL_FIELDS()
};

// Answers a LookUp with a DNS reply, which is empty after a failure.
struct LookedUp {
  uint32_t id = 0;
  std::string reply;
  CARREL_FIELDS(id, reply)
};

using DaemonNote = std::variant<Rules, Dialled, Lease, UsrReady, LookedUp>;

// The guest refused a program's attempt to reach or look up a host.
struct HostDenied {
  enum class How : uint8_t { connection, datagram, probe, last = probe };
  uint32_t call = 0;
  std::string host;
  // Zero for a name look-up.
  uint16_t port = 0;
  How how = How::connection;
  // For a look-up, the start of the command line of the process that asked.
  std::string program;
  CARREL_FIELDS(call, host, port, how, program)
};

// A program was denied access to a path.
struct PathDenied {
  uint32_t call = 0;
  std::string path;
  bool is_hidden = false;
  bool is_folder = false;
  // The act was to reach a socket, or to make a set-id file.
  bool is_special = false;
  // The act would make, remove or replace the path.
  bool changes_folder = false;
  CARREL_FIELDS(call, path, is_hidden, is_folder, is_special, changes_folder)
};

// Asks the daemon to connect to a host for a program. The daemon answers with Dialled.
struct Dial {
  uint32_t id = 0;
  uint32_t call = 0;
  std::string host;
  uint16_t port = 0;
  CARREL_FIELDS(id, call, host, port)
};

// The guest sends this once a Dial has been answered. If the connection was made, the far end of
// the program's socket is attached.
struct Joined {
  uint32_t id = 0;
  // True if the guest keeps that socket instead of attaching it, and waits for a CarryConnection.
  bool is_held = false;
  CARREL_FIELDS(id, is_held)
};

// A guarded path was made or replaced on the host, so that no mount covers it any more.
struct GuardMissing {
  CARREL_FIELDS()
};

// A program has connected to one of the guest's tool sockets, and waits for an AcceptShim. `caller`
// is the `caller` of its command's Execute, or zero.
struct ShimWaiting {
  uint32_t id = 0;
  ShimKind kind = ShimKind::mcp;
  uint32_t call = 0;
  uint32_t caller = 0;
  CARREL_FIELDS(id, kind, call, caller)
};

// A program has made the folder of a zone that awaits its overlay, and is held until new rules
// come.
struct FolderMade {
  CARREL_FIELDS()
};

// Root is about to write in a folder of the host's /usr that has no mirror yet, and is held.
struct UsrNeeded {
  // The second time is for a folder that was in use the first time.
  static constexpr uint64_t kMostTimes = 2;
  CARREL_FIELDS()
};

// Asks the daemon for an allowed name's records, of a type that dns::is_forwarded().
struct LookUp {
  static constexpr size_t kMostAtOnce = 16;
  uint32_t id = 0;
  std::string name;
  uint16_t type = 0;
  CARREL_FIELDS(id, name, type)
};

using GuestNote = std::variant<HostDenied, PathDenied, Dial, Joined, GuardMissing, ShimWaiting,
                               FolderMade, UsrNeeded, LookUp>;

}  // namespace carrel::wire
