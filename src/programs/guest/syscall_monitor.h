#pragma once

#include "programs/guest/dialler.h"
#include "programs/guest/lease_watchdog.h"
#include "programs/guest/path_watch.h"

namespace carrel::guest {

// The guest's part of the boundary: it hears of the system calls that meet it, and of look-ups.
class SyscallMonitor {
 public:
  struct Sockets {
    Fd resolver;
    // Each child sends its listener through these.
    SocketPair listeners;
  };
  static Result<Sockets> open_sockets();

  SyscallMonitor(wire::Session& session, Conduits& conduits, Sockets sockets);

  Result<> take_note(std::string_view payload);
  const LeaseWatchdog& lease_watchdog() const { return lease_watchdog_; }

  // For the child of a call, before it does anything for the caller.
  Result<> watch_child(uint32_t call, bool is_command) const;

  void watch(Watches& watches) const;
  void advance(const Watches& watches);

 private:
  void adopt(wire::Rules rules);
  void take_listeners();

  wire::Session& session_;
  Conduits& conduits_;
  SocketPair handover_;
  std::vector<std::shared_ptr<Listener>> listeners_;
  std::vector<HostRule> allow_;
  std::string authority_;
  bool is_blind_ = false;
  Resolver resolver_;
  LeaseWatchdog lease_watchdog_;
  Dialler dialler_{session_, resolver_};
  PathWatch paths_{session_};
};

}  // namespace carrel::guest
