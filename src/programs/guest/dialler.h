#pragma once

#include "programs/guest/relayed_connections.h"
#include "programs/guest/resolver.h"
#include "programs/guest/waiting_call.h"
#include "programs/guest/watches.h"

namespace carrel::guest {

// Routes programs' outbound connections through the daemon, since the sandbox has no route to the
// outside. The program's socket is connected over loopback, and the daemon is handed the other end.
// No host socket ever enters the sandbox, so the daemon can cut any connection.
class Dialler {
 public:
  Dialler(wire::Session& session, Resolver& resolver) : session_(session), resolver_(resolver) {}

  // Handles an intercepted connect() or sendto().
  void consider(const WaitingCall& waiting, std::span<const HostRule> allow);
  void conclude(const wire::Dialled& dialled);
  // After this call, the other end of each connection goes to `relayed` instead of being passed to
  // the daemon.
  void carry_through(RelayedConnections& relayed) { relayed_ = &relayed; }

  void watch(Watches& watches) const;
  void advance();

 private:
  // A connect() that is kept waiting, so that it can fail if the remote host does not answer.
  struct Held {
    WaitingCall waiting;
    Fd socket;
    Clock::time_point until;
  };

  void dial(const WaitingCall& waiting, Fd socket, const Address& place);

  wire::Session& session_;
  Resolver& resolver_;
  RelayedConnections* relayed_ = nullptr;
  std::map<uint32_t, Held> held_;
  uint32_t last_id_ = 0;
};

}  // namespace carrel::guest
