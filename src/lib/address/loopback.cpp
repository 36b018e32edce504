#include "lib/address/loopback.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

namespace carrel {

Fd listen_on_loopback(const LoopbackOptions& options) {
  Fd listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto turn_on = [&listener](int level, int option) {
    const int on = 1;
    return ::setsockopt(listener.get(), level, option, &on, sizeof on) == 0;
  };
  const sockaddr_in address{AF_INET, htons(options.port), {htonl(INADDR_LOOPBACK)}};
  if (!listener || (options.reuses_address && !turn_on(SOL_SOCKET, SO_REUSEADDR)) ||
      (options.sends_at_once && !turn_on(IPPROTO_TCP, TCP_NODELAY)) ||
      ::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0)
    return {};
  return listener;
}

sockaddr_in local_address_of(const Fd& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return address;
}

}  // namespace carrel
