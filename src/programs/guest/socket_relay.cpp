#include "programs/guest/socket_relay.h"

#include <poll.h>
#include <algorithm>
#include <array>

namespace carrel::guest {

void SocketRelay::receive(const wire::Frame& frame) {
  if (frame.kind == wire::Kind::data) unsent += frame.payload;
  if (frame.kind == wire::Kind::eof) daemon_ended = true;
}

int SocketRelay::wanted_events(const wire::Session& session) const {
  const bool reads = !program_ended && session.room(channel, wire::Stream::out) > 0;
  return (reads ? POLLIN : 0) | (unsent.empty() ? 0 : POLLOUT);
}

bool SocketRelay::write_to_program(wire::Session& session) {
  if (unsent.empty()) return true;
  const ssize_t count = ::write(socket.get(), unsent.data(), unsent.size());
  if (count < 0) return errno == EAGAIN;
  session.consumed(channel, wire::Stream::in, static_cast<size_t>(count));
  unsent.erase(0, static_cast<size_t>(count));
  return true;
}

bool SocketRelay::read_from_program(wire::Session& session) {
  const size_t room = std::min(session.room(channel, wire::Stream::out), wire::kLargestData);
  if (room == 0) return true;
  std::array<char, wire::kLargestData> buffer;
  const ssize_t count = ::read(socket.get(), buffer.data(), room);
  if (count < 0) return errno == EAGAIN;
  program_ended = count == 0;
  if (program_ended) {
    session.send({.kind = wire::Kind::eof, .channel = channel, .stream = wire::Stream::out});
  } else {
    session.send_data(channel, wire::Stream::out, {buffer.data(), static_cast<size_t>(count)});
  }
  return true;
}

}  // namespace carrel::guest
