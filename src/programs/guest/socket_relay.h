#pragma once

#include <string>
#include "lib/base/fd.h"
#include "protocol/session.h"

namespace carrel::guest {

// Copies bytes both ways between a program's non-blocking socket and a channel to the daemon. Its
// owner decides when the connection ends, and how the program is told.
struct SocketRelay {
  Fd socket;
  // Zero until the daemon has accepted the connection.
  uint32_t channel = 0;
  // What the daemon has sent, and the program has not yet taken.
  std::string unsent;
  bool program_ended = false;
  bool daemon_ended = false;

  // Takes a `data` or `eof` frame, and ignores any other.
  void receive(const wire::Frame& frame);
  // The events to ask poll() for.
  int wanted_events(const wire::Session& session) const;
  bool has_delivered_all() const { return daemon_ended && unsent.empty(); }

  // Both return false if the connection has broken.
  bool write_to_program(wire::Session& session);
  bool read_from_program(wire::Session& session);
};

}  // namespace carrel::guest
