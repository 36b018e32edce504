#include "programs/guest/conduits.h"
#include <sys/socket.h>
#include <algorithm>
#include <array>
#include "protocol/codec.h"

namespace carrel::guest {

void Conduits::accept(uint32_t channel, const wire::CarryConnection& call) {
  const auto found = std::ranges::find(all_, call.dial, &Conduit::dial);
  if (found != all_.end()) found->channel = channel;
}

bool Conduits::receive(const wire::Frame& frame) {
  const auto found = std::ranges::find(all_, frame.channel, &Conduit::channel);
  if (found == all_.end()) return false;
  if (frame.kind == wire::Kind::data) found->unsent += frame.payload;
  if (frame.kind == wire::Kind::eof) found->daemon_ended = true;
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

void Conduits::watch(Watches& watches) const {
  for (const Conduit& each : all_) {
    if (each.channel == 0) continue;
    const bool reads = !each.program_ended && session_.room(each.channel, wire::Stream::out) > 0;
    const int events = (reads ? POLLIN : 0) | (each.unsent.empty() ? 0 : POLLOUT);
    if (events != 0) watches.add(each.socket.get(), events);
  }
}

bool Conduits::relay(Conduit& conduit, int events) {
  const int socket = conduit.socket.get();
  if (!conduit.unsent.empty()) {
    const ssize_t count = ::write(socket, conduit.unsent.data(), conduit.unsent.size());
    if (count < 0 && errno != EAGAIN) return false;
    const auto written = static_cast<size_t>(std::max<ssize_t>(count, 0));
    session_.consumed(conduit.channel, wire::Stream::in, written);
    conduit.unsent.erase(0, written);
  }
  if (conduit.daemon_ended && conduit.unsent.empty() && !std::exchange(conduit.told_program, true))
    ::shutdown(socket, SHUT_WR);
  const size_t room =
      std::min(session_.room(conduit.channel, wire::Stream::out), wire::kLargestData);
  if ((events & ~POLLOUT) == 0 || room == 0) return true;
  std::array<char, wire::kLargestData> buffer;
  const ssize_t count = ::read(socket, buffer.data(), room);
  if (count < 0) return errno == EAGAIN;
  session_.send_data(conduit.channel, wire::Stream::out,
                     {buffer.data(), static_cast<size_t>(count)});
  conduit.program_ended = count == 0;
  if (count == 0)
    session_.send(
        {.kind = wire::Kind::eof, .channel = conduit.channel, .stream = wire::Stream::out});
  return true;
}

void Conduits::advance(const Watches& watches) {
  for (Conduit& each : all_) {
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
