#pragma once

#include <list>
#include "programs/guest/socket_relay.h"
#include "programs/guest/watches.h"
#include "protocol/guest_calls.h"
#include "protocol/session.h"

namespace carrel::guest {

// Relays programs' outbound connections to the daemon as frames. Used when the stream to the daemon
// cannot pass descriptors.
class RelayedConnections {
 public:
  explicit RelayedConnections(wire::Session& session) : session_(session) {}

  // Keeps `socket` until the daemon's CarryConnection call for `dial` arrives at accept().
  void hold(uint32_t dial, Fd socket) { all_.push_back({{.socket = std::move(socket)}, dial}); }
  void accept(uint32_t channel, const wire::CarryConnection& call);
  // False if the frame's channel belongs to none of these connections.
  bool receive(const wire::Frame& frame);
  void watch(Watches& watches) const;
  void advance(const Watches& watches);

 private:
  struct RelayedConnection : SocketRelay {
    uint32_t dial = 0;
    bool told_program = false;
  };

  // False if the connection has broken.
  bool relay(RelayedConnection& connection, int events);

  wire::Session& session_;
  std::list<RelayedConnection> all_;
};

}  // namespace carrel::guest
