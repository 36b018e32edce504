#pragma once

#include <sys/types.h>
#include <set>
#include "lib/base/fd.h"
#include "programs/guest/confinement.h"
#include "programs/guest/processes.h"
#include "programs/guest/syscall_monitor.h"
#include "programs/guest/tool_socket.h"
#include "programs/guest/watches.h"

namespace carrel::guest {

// The guest's side of sudo. Set-uid programs do not work under no_new_privs, so a child of the
// guest runs the command on the caller's streams. The command has the same privileges as `--user
// root`, and counts as part of the caller's command for timeouts, denials and tools.
class SudoServer {
 public:
  SudoServer(const Confinement& confinement, const SyscallMonitor& syscall_monitor,
             ToolSocket& tool_socket)
      : confinement_(confinement), syscall_monitor_(syscall_monitor), tool_socket_(tool_socket) {}

  // Starts listening, if it has not yet. Call this before each command that may use sudo.
  void open();
  void watch(Watches& watches) const;
  void advance(const Watches& watches);
  void notice_exit(pid_t pid) { attendants_.erase(pid); }

 private:
  Result<> attend(const Fd& caller, const Mark& mark, uint32_t call) const;

  const Confinement& confinement_;
  const SyscallMonitor& syscall_monitor_;
  ToolSocket& tool_socket_;
  Fd listener_;
  // The guest's children that serve sudo, one for each running sudo command.
  std::set<pid_t> attendants_;
};

}  // namespace carrel::guest
