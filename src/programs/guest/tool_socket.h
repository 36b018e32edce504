#pragma once

#include <list>
#include <map>
#include "programs/guest/watches.h"
#include "protocol/guest_calls.h"
#include "protocol/session.h"

namespace carrel::guest {

// Where programs in the sandbox call for tools. Each connection is relayed to the daemon, with word
// of the command that it comes from, since it has the authority of whoever ran that command.
class ToolSocket {
 public:
  struct Sockets {
    // By their kind.
    std::array<Fd, 3> listeners;
    // Each command says through these which mark is its own.
    SocketPair roll;
  };
  // What is known of a command, by its mark.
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

  // For the child of a command, before its system calls are watched.
  void enrol(uint32_t call, const wire::Execute& execution) const;
  // All zero for a mark that is no command's.
  Origin origin_of(uint64_t mark);
  // Call this before each command, so that the roll never fills.
  void read_roll();

  Result<uint16_t> open_model_port();
  void accept(uint32_t channel, const wire::AcceptShim& call);
  // False if the frame is for no channel of ours.
  bool receive(const wire::Frame& frame);

  void watch(Watches& watches) const;
  void advance(const Watches& watches);

 private:
  struct Visit {
    Fd socket;
    uint32_t id = 0;
    // Zero until the daemon has accepted it.
    uint32_t channel = 0;
    std::string unsent;
    bool program_ended = false;
    bool daemon_ended = false;
  };

  void take_visitor(wire::ShimKind kind);
  void relay(Visit& visit, int events);

  wire::Session& session_;
  Sockets sockets_;
  std::map<uint64_t, Origin> origins_;
  std::list<Visit> visits_;
  uint32_t last_id_ = 0;
};

// For both ends.
Result<Fd> open_tool_socket(wire::ShimKind kind, bool to_listen);
Result<Fd> open_guest_socket(std::string_view name, bool to_listen);

}  // namespace carrel::guest
