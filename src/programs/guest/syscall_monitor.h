#pragma once

#include "programs/guest/client_files.h"
#include "programs/guest/confinement.h"
#include "programs/guest/dialler.h"
#include "programs/guest/emulated_owners.h"
#include "programs/guest/lease_watchdog.h"
#include "programs/guest/path_watch.h"
#include "programs/guest/usr_watch.h"

namespace carrel::guest {

// The guest's part of enforcing the boundary. It receives workloads' network and path system calls
// through seccomp notification, and answers their DNS queries.
class SyscallMonitor {
 public:
  struct Sockets {
    Fd resolver;
    // Each child sends its seccomp listener to the guest through this pair.
    SocketPair listeners;
  };
  static Result<Sockets> open_sockets();

  SyscallMonitor(wire::Session& session, RelayedConnections& relayed,
                 const Confinement& confinement, Sockets sockets);

  Result<> take_note(std::string_view payload);
  const LeaseWatchdog& lease_watchdog() const { return lease_watchdog_; }
  bool lends_ssh_agent() const { return lends_ssh_agent_; }

  // Installs the seccomp filter, if one is needed. Call this in a call's child, before it does
  // anything for the caller.
  Result<> watch_child(uint32_t call, bool is_command, bool is_root) const;

  void watch(Watches& watches) const;
  void advance(const Watches& watches);
  // The calls whose programs have been refused a namespace since this was last called.
  std::vector<uint32_t> take_refused_namespaces() { return std::exchange(refused_namespaces_, {}); }

 private:
  void adopt(wire::Rules rules);
  void answer(const WaitingCall& waiting);
  void answer_file_call(const WaitingCall& waiting);
  bool emulate(const WaitingCall& waiting);
  void take_listeners();
  bool take_listener();

  wire::Session& session_;
  RelayedConnections& relayed_;
  const Confinement& confinement_;
  SocketPair handover_;
  std::vector<std::shared_ptr<Listener>> listeners_;
  std::vector<HostRule> allow_;
  ClientFiles client_files_{confinement_.setup(), confinement_.ids_of(User::user)};
  bool lends_ssh_agent_ = false;
  bool is_blind_ = false;
  Resolver resolver_;
  LeaseWatchdog lease_watchdog_;
  Dialler dialler_{session_, resolver_};
  LinkedFiles linked_files_;
  PathWatch paths_{session_, linked_files_, confinement_.ids_of(User::user)};
  NewFiles new_files_{confinement_.setup().is_build && confinement_.setup().user.id != 0};
  UsrWatch usr_{session_, confinement_.ids_of(User::user)};
  std::vector<uint32_t> refused_namespaces_;
};

}  // namespace carrel::guest
