#pragma once

#include "programs/guest/conduits.h"
#include "programs/guest/resolver.h"
#include "programs/guest/waiting_call.h"
#include "programs/guest/watches.h"

namespace carrel::guest {

// Takes a program's connection to the outside, for which the sandbox has no route, to the daemon.
// The program's socket is connected over loopback, and the daemon is handed the other end. No
// socket of the host's ever enters the sandbox.
class Dialler {
 public:
  Dialler(wire::Session& session, Resolver& resolver) : session_(session), resolver_(resolver) {}

  // For connect and sendto.
  void consider(const WaitingCall& waiting, std::span<const HostRule> allow);
  void conclude(const wire::Dialled& dialled);
  // From then on, they get the far ends in place of the daemon.
  void carry_through(Conduits& conduits) { conduits_ = &conduits; }

  void watch(Watches& watches) const;
  void advance();

 private:
  // The program waits, so that it can be told if the host does not answer.
  struct Held {
    WaitingCall waiting;
    Fd socket;
    Clock::time_point until;
  };

  void dial(const WaitingCall& waiting, Fd socket, const Address& place);

  wire::Session& session_;
  Resolver& resolver_;
  Conduits* conduits_ = nullptr;
  std::map<uint32_t, Held> held_;
  uint32_t last_id_ = 0;
};

}  // namespace carrel::guest
