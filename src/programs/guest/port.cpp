#include "programs/guest/port.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "protocol/frame.h"

namespace carrel::guest {
namespace {

template <class Address>
Fd connect_to(int family, const Address& address) {
  Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (socket &&
      ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    socket.reset();
  return socket;
}

// A server that was told to listen on "localhost" may have bound either 127.0.0.1 or ::1.
Result<Fd> connect_to_loopback(uint16_t port) {
  Fd socket = connect_to(AF_INET, sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}});
  if (!socket)
    socket = connect_to(AF_INET6, sockaddr_in6{AF_INET6, htons(port), 0, in6addr_loopback});
  if (!socket) {
    return fail(Code::port_closed, concat("nothing listens on port ", port, " in the sandbox"),
                "start the server there first; a sandbox that has slept has lost its processes");
  }
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

// One direction of a relay. It buffers what it has read until that can be written, so neither
// direction blocks the other.
struct Direction {
  int from;
  int to;
  std::string held{};
  bool ended = false;

  pollfd wanted() const {
    if (ended) return {-1, 0, 0};
    return held.empty() ? pollfd{from, POLLIN, 0} : pollfd{to, POLLOUT, 0};
  }

  void advance() {
    if (held.empty()) {
      std::array<char, wire::kLargestData> buffer;
      const ssize_t count = ::read(from, buffer.data(), buffer.size());
      ended = count == 0 || (count < 0 && errno != EAGAIN);
      if (count <= 0) return;
      held.assign(buffer.data(), static_cast<size_t>(count));
    }
    const ssize_t count = ::write(to, held.data(), held.size());
    if (count > 0) held.erase(0, static_cast<size_t>(count));
    ended = count < 0 && errno != EAGAIN;
  }
};

}  // namespace

Result<> relay_port(uint16_t port) {
  CARREL_TRY(const Fd server, connect_to_loopback(port));
  if (const int error = write_fully(STDOUT_FILENO, "c")) return fail_errno("send", {}, error);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) set_nonblocking(fd);
  return relay_standard_streams(server);
}

Result<> relay_standard_streams(const Fd& server) {
  set_nonblocking(server.get());
  Direction up{STDIN_FILENO, server.get()};
  Direction down{server.get(), STDOUT_FILENO};
  while (!down.ended) {
    // Once the input has ended, only a hangup on the output shows that the caller has gone.
    std::array watched{up.ended ? pollfd{STDOUT_FILENO, 0, 0} : up.wanted(), down.wanted()};
    if (::poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR) return fail_errno("wait");
    if (watched[0].revents != 0) {
      if (up.ended) break;
      up.advance();
      if (up.ended) ::shutdown(server.get(), SHUT_WR);
    }
    if (watched[1].revents != 0) down.advance();
  }
  return {};
}

}  // namespace carrel::guest
