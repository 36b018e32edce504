#include "programs/guest/relayed_connections.h"
#include <sys/socket.h>
#include <algorithm>
#include "protocol/codec.h"

namespace carrel::guest {

void RelayedConnections::accept(uint32_t channel, const wire::CarryConnection& call) {
  const auto found = std::ranges::find(all_, call.dial, &RelayedConnection::dial);
  if (found != all_.end()) found->channel = channel;
}

bool RelayedConnections::receive(const wire::Frame& frame) {
  const auto found = std::ranges::find(all_, frame.channel, &RelayedConnection::channel);
  if (found == all_.end()) return false;
  found->receive(frame);
  if (frame.kind != wire::Kind::close) return true;
  if (found->socket) {
    // Closes with a TCP reset, so that the program cannot mistake a truncated stream for a complete
    // one.
    ::send(found->socket.get(), found->unsent.data(), found->unsent.size(), MSG_NOSIGNAL);
    const linger at_once{1, 0};
    ::setsockopt(found->socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  }
  all_.erase(found);
  return true;
}

void RelayedConnections::watch(Watches& watches) const {
  for (const RelayedConnection& each : all_) {
    if (each.channel == 0) continue;
    const int events = each.wanted_events(session_);
    if (events != 0) watches.add(each.socket.get(), events);
  }
}

bool RelayedConnections::relay(RelayedConnection& connection, int events) {
  if (!connection.write_to_program(session_)) return false;
  if (connection.has_delivered_all() && !std::exchange(connection.told_program, true))
    ::shutdown(connection.socket.get(), SHUT_WR);
  return (events & ~POLLOUT) == 0 || connection.read_from_program(session_);
}

void RelayedConnections::advance(const Watches& watches) {
  for (RelayedConnection& each : all_) {
    if (each.channel == 0 || !each.socket) continue;
    const bool is_whole = relay(each, watches.events(each.socket.get()));
    if (is_whole && !(each.program_ended && each.told_program)) continue;
    each.socket.reset();
    session_.send(
        {.kind = is_whole ? wire::Kind::result : wire::Kind::failure,
         .channel = each.channel,
         .payload =
             is_whole ? "" : wire::encode(Error{Code::io_error, "the program reset it", ""})});
  }
}

}  // namespace carrel::guest
