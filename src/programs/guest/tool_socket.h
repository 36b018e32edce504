#pragma once

#include <list>
#include <map>
#include "programs/guest/socket_relay.h"
#include "programs/guest/watches.h"
#include "protocol/guest_calls.h"
#include "protocol/session.h"

namespace carrel::guest {

// Accepts tool calls from programs in the sandbox. Each connection is relayed to the daemon along
// with the command that it came from, because it has the authority of whoever ran that command.
class ToolSocket {
 public:
  struct Sockets {
    // Indexed by wire::ShimKind.
    std::array<Fd, 4> listeners;
    // Each command's child sends its Origin to the guest through this pair.
    SocketPair origin_socket;
  };
  // Describes the command that has a given mark.
  struct Origin {
    uint64_t mark = 0;
    uint32_t call = 0;
    uint32_t caller = 0;
    bool may_sudo = false;
    CARREL_FIELDS(mark, call, caller, may_sudo)
  };

  static Result<Sockets> open_sockets();

  ToolSocket(wire::Session& session, Sockets sockets)
      : session_(session), sockets_(std::move(sockets)) {}

  // Registers the calling process's mark. Call this in a command's child, before its system calls
  // are watched.
  void register_origin(uint32_t call, const wire::Execute& execution) const;
  // Returns an all-zero Origin if no command has this mark.
  Origin origin_of(uint64_t mark);
  // Reads pending registrations. Call this before each command, so that the buffer of
  // `origin_socket` never fills.
  void read_origins();

  Result<uint16_t> open_model_port();
  // Does nothing if it is open. After a failure, ssh says that it cannot reach its agent.
  void open_ssh_agent_socket();
  void accept(uint32_t channel, const wire::AcceptShim& call);
  // False if the frame's channel belongs to none of these connections.
  bool receive(const wire::Frame& frame);

  void watch(Watches& watches) const;
  void advance(const Watches& watches);

 private:
  struct Connection : SocketRelay {
    uint32_t id = 0;
  };

  void accept_connection(wire::ShimKind kind);
  void relay(Connection& connection, int events);

  wire::Session& session_;
  Sockets sockets_;
  std::map<uint64_t, Origin> origins_;
  std::list<Connection> connections_;
  uint32_t last_id_ = 0;
};

// These open either end of a guest socket: the listener if `to_listen`, otherwise a connection to
// it.
Result<Fd> open_tool_socket(wire::ShimKind kind, bool to_listen);
Result<Fd> open_guest_socket(std::string_view name, bool to_listen);

}  // namespace carrel::guest
