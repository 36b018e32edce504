#include "programs/guest/dialler.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstring>

#include "lib/base/scope.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

using namespace std::chrono_literals;

// How long a connect() waits for the daemon's answer. After that the program is told that it is
// connected, and a later failure reaches it as a reset. The wait is shorter for a non-blocking
// socket, whose program does not expect to wait.
constexpr Clock::duration kBlockingHold = 3s;
constexpr Clock::duration kNonBlockingHold = 250ms;
constexpr size_t kMostHeld = 256;

struct Destination {
  IpAddress address;
  uint16_t port = 0;
};

std::optional<Destination> destination_of(const WaitingCall& waiting) {
  const int index = waiting.number() == SYS_connect ? 1 : 4;
  sockaddr_in6 six{};
  const size_t size =
      std::min<size_t>(static_cast<socklen_t>(waiting.argument(index + 1)), sizeof six);
  if (waiting.read_memory(waiting.argument(index), {reinterpret_cast<char*>(&six), size}) <
      sizeof(sockaddr_in))
    return std::nullopt;
  Destination destination{.port = ntohs(six.sin6_port)};
  if (six.sin6_family == AF_INET) {
    sockaddr_in four{};
    std::memcpy(&four, &six, sizeof four);
    destination.address = IpAddress::from_v4(ntohl(four.sin_addr.s_addr));
  } else if (six.sin6_family == AF_INET6) {
    std::memcpy(destination.address.bytes.data(), &six.sin6_addr, sizeof six.sin6_addr);
  } else {
    return std::nullopt;
  }
  return destination;
}

int option_of(const Fd& socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  ::getsockopt(socket.get(), SOL_SOCKET, name, &value, &size);
  return value;
}

// Connects `socket` to a temporary loopback listener, and returns the accepted end. On failure,
// returns an empty Fd with errno set.
Fd far_end_for(const Fd& socket) {
  // An IPv6 socket may refuse IPv4, and the machine may have no ::1. So ::1 is used only for an
  // IPV6_V6ONLY socket.
  int only_six = 0;
  socklen_t size = sizeof only_six;
  ::getsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &only_six, &size);
  sockaddr_in6 six{AF_INET6, 0, 0, in6addr_loopback};
  if (only_six == 0)
    std::memcpy(&six.sin6_addr, IpAddress::from_v4(INADDR_LOOPBACK).bytes.data(),
                sizeof six.sin6_addr);
  sockaddr_in four{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  const int family = option_of(socket, SO_DOMAIN);
  auto* address =
      family == AF_INET ? reinterpret_cast<sockaddr*>(&four) : reinterpret_cast<sockaddr*>(&six);
  size = family == AF_INET ? sizeof four : sizeof six;

  const Fd listener(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listener || ::bind(listener.get(), address, size) != 0 || ::listen(listener.get(), 8) != 0 ||
      ::getsockname(listener.get(), address, &size) != 0) {
    return {};
  }
  const int flags = ::fcntl(socket.get(), F_GETFL);
  ::fcntl(socket.get(), F_SETFL, flags | O_NONBLOCK);
  const AtExit restore([&] { ::fcntl(socket.get(), F_SETFL, flags); });
  // TCP_FASTOPEN_CONNECT is turned off, because it would delay the handshake until the first write.
  constexpr int kFastOpenConnect = 30;
  const int off = 0;
  ::setsockopt(socket.get(), IPPROTO_TCP, kFastOpenConnect, &off, sizeof off);
  if (::connect(socket.get(), address, size) != 0 && errno != EINPROGRESS) return {};
  pollfd arrival{listener.get(), POLLIN, 0};
  ::poll(&arrival, 1, 100);
  // A second connect() completes the non-blocking one, leaving the socket as a blocking connect()
  // would.
  std::ignore = ::connect(socket.get(), address, size);
  return Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

bool is_connected(const Fd& socket) {
  sockaddr_in6 peer{};
  socklen_t size = sizeof peer;
  return ::getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer), &size) == 0;
}

}  // namespace

void Dialler::consider(const WaitingCall& waiting, std::span<const HostRule> allow) {
  const auto destination = destination_of(waiting);
  if (!destination) return waiting.let_through();
  const auto& [address, port] = *destination;
  if (Resolver::listens_at(address, port)) {
    resolver_.expect_query(waiting.copy_descriptor(0), {waiting.call(), waiting.thread()});
    return waiting.let_through();
  }
  const std::string* name = resolver_.name_at(address);
  Address place{name != nullptr ? *name : address.text(), port};
  if ((place.host == "127.0.0.1" || place.host == "::1") && !allows(allow, place))
    place.host = "localhost";
  const bool is_allowed = allows(allow, place);
  if (address.is_local() && !is_allowed) return waiting.let_through();

  Fd socket = waiting.copy_descriptor(0);
  const bool is_connect = waiting.number() == SYS_connect;
  const bool is_stream = option_of(socket, SO_TYPE) == SOCK_STREAM;
  if (!socket || (is_stream && is_connected(socket))) return waiting.let_through();
  if (is_stream && is_allowed) {
    // sendto() on an unconnected stream socket is TCP Fast Open. A kernel without that feature
    // answers EOPNOTSUPP too.
    if (!is_connect) return void(waiting.finish(EOPNOTSUPP));
    return dial(waiting, std::move(socket), place);
  }
  if (address.is_local()) return waiting.let_through();

  // Connecting a datagram socket sends nothing. Programs do it to learn their own address, and
  // resolvers do it to sort a name's addresses.
  using How = wire::HostDenied::How;
  const How how = is_stream                  ? How::connection
                  : is_connect && port != 53 ? How::probe
                                             : How::datagram;
  if (how != How::probe || name == nullptr)
    session_.note(
        wire::encode(wire::GuestNote(wire::HostDenied{waiting.call(), place.host, port, how})));
  waiting.finish(ENETUNREACH);
}

void Dialler::dial(const WaitingCall& waiting, Fd socket, const Address& place) {
  if (held_.size() >= kMostHeld) return void(waiting.finish(EAGAIN));
  const bool blocks = (::fcntl(socket.get(), F_GETFL) & O_NONBLOCK) == 0;
  held_.emplace(++last_id_, Held{waiting, std::move(socket),
                                 Clock::now() + (blocks ? kBlockingHold : kNonBlockingHold)});
  session_.note(
      wire::encode(wire::GuestNote(wire::Dial{last_id_, waiting.call(), place.host, place.port})));
}

void Dialler::conclude(const wire::Dialled& dialled) {
  const auto entry = held_.extract(dialled.id);
  if (entry.empty()) return;
  Fd far_end = dialled.error == 0 ? far_end_for(entry.mapped().socket) : Fd();
  entry.mapped().waiting.finish(far_end ? 0 : dialled.error != 0 ? dialled.error : ECONNABORTED);
  const bool is_held = far_end && relayed_ != nullptr;
  if (is_held) relayed_->hold(dialled.id, std::exchange(far_end, {}));
  session_.note(wire::encode(wire::GuestNote(wire::Joined{dialled.id, is_held})),
                std::move(far_end));
}

void Dialler::watch(Watches& watches) const {
  for (const auto& [id, held] : held_) watches.wake_by(held.until);
}

void Dialler::advance() {
  std::vector<uint32_t> overdue;
  for (const auto& [id, held] : held_) {
    if (Clock::now() >= held.until) overdue.push_back(id);
  }
  for (const uint32_t id : overdue) conclude({id, 0});
}

}  // namespace carrel::guest
