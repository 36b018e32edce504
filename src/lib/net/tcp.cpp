#include "lib/net/tcp.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <ifaddrs.h>
#include <cstring>
#include <functional>
#include <memory>

#include "lib/base/text.h"

namespace carrel::net {
namespace {

void set_option(const Fd& socket, int level, int name, int value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

// Returns a socket for the first of the host's addresses for which `use` succeeds, or the reason
// why the last one failed.
std::expected<Fd, std::string> first_usable(
    const Address& address, const std::function<bool(const Fd&, const addrinfo&)>& use) {
  const addrinfo hints{
      .ai_flags = AI_NUMERICSERV, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status =
          ::getaddrinfo(address.host.c_str(), concat(address.port).c_str(), &hints, &found)) {
    return std::unexpected(::gai_strerror(status));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(found, ::freeaddrinfo);
  int error = 0;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    Fd socket(::socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (socket && use(socket, *each)) return socket;
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  return std::unexpected(::strerrordesc_np(error));
}

void add_address(std::vector<IpAddress>& addresses, const sockaddr* address) {
  if (address->sa_family == AF_INET) {
    addresses.push_back(
        IpAddress::from_v4(ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr)));
  } else if (address->sa_family == AF_INET6) {
    std::memcpy(addresses.emplace_back().bytes.data(),
                &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, sizeof(in6_addr));
  }
}

}  // namespace

Result<Listener> listen_on(const Address& address) {
  auto socket = first_usable(address, [](const Fd& fresh, const addrinfo& place) {
    set_option(fresh, SOL_SOCKET, SO_REUSEADDR, 1);
    return ::bind(fresh.get(), place.ai_addr, place.ai_addrlen) == 0 &&
           ::listen(fresh.get(), SOMAXCONN) == 0;
  });
  if (!socket) {
    return fail(Code::invalid_request,
                concat("cannot listen on ", address.text(), ": ", socket.error()),
                "choose an address of this machine and a free port; port 0 picks one");
  }
  // The port is at the same offset in sockaddr_in and sockaddr_in6.
  sockaddr_in6 bound{};
  socklen_t size = sizeof bound;
  if (::getsockname(socket->get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0)
    return fail_errno("find the port");
  return Listener{std::move(*socket), {address.host, ntohs(bound.sin6_port)}};
}

Result<Fd> connect_to(const Address& address) {
  auto socket = first_usable(address, [](const Fd& fresh, const addrinfo& place) {
    const timeval patience{.tv_sec = 20, .tv_usec = 0};
    ::setsockopt(fresh.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return ::connect(fresh.get(), place.ai_addr, place.ai_addrlen) == 0;
  });
  if (!socket) return fail(Code::io_error, socket.error());
  tune_connection(*socket);
  return std::move(*socket);
}

Result<std::vector<IpAddress>> look_up(const std::string& host) {
  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = ::getaddrinfo(host.c_str(), nullptr, &hints, &found))
    return fail(Code::io_error,
                concat("cannot look up ", quote(host), ": ", ::gai_strerror(status)));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(found, ::freeaddrinfo);
  std::vector<IpAddress> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next)
    add_address(addresses, each->ai_addr);
  return addresses;
}

std::vector<IpAddress> own_addresses() {
  std::vector<IpAddress> addresses;
  ifaddrs* found = nullptr;
  if (::getifaddrs(&found) != 0) return addresses;
  for (const ifaddrs* each = found; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr != nullptr) add_address(addresses, each->ifa_addr);
  }
  ::freeifaddrs(found);
  return addresses;
}

Fd start_connecting(const IpAddress& address, uint16_t port, int retries) {
  const sockaddr_in four{AF_INET, htons(port), {htonl(address.v4())}};
  sockaddr_in6 six{AF_INET6, htons(port)};
  std::memcpy(&six.sin6_addr, address.bytes.data(), address.bytes.size());
  Fd socket(::socket(address.is_v4() ? AF_INET : AF_INET6,
                     SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return socket;
  tune_connection(socket);
  set_option(socket, IPPROTO_TCP, TCP_SYNCNT, retries);
  const int status =
      address.is_v4()
          ? ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&four), sizeof four)
          : ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&six), sizeof six);
  if (status != 0 && errno != EINPROGRESS) socket.reset();
  return socket;
}

void tune_connection(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 6);
}

}  // namespace carrel::net
