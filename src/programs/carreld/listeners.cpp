#include "programs/carreld/listeners.h"

#include <sys/socket.h>

#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;

bool is_our_user(const Fd& connection) {
  const Result<Peer> peer = peer_of(connection);
  return peer && peer->uid == ::geteuid();
}

}  // namespace

std::string Port::url() const {
  return concat(tls ? "https://" : "http://", listener.address.text());
}

Result<std::optional<Port>> open_port(const DaemonSettings& settings) {
  if (!settings.listen) return std::nullopt;
  Port port;
  if (!settings.tls_key.empty()) {
    CARREL_TRY(port.tls, net::Tls::for_server(settings.tls_certificate, settings.tls_key));
  }
  CARREL_TRY(port.listener, net::listen_on(*settings.listen));
  return port;
}

void Listeners::listen(Fd socket, frontends::Origin origin) {
  set_nonblocking(socket.get());
  listeners_.push_back(std::make_unique<WatchedFd>(loop_, std::move(socket)));
  loop_.spawn(accept_from(listeners_.back().get(), origin));
}

Result<std::string> Listeners::find_port(const std::string& memo) {
  if (!url_.empty()) return url_;
  if (closed_) return daemon_stopping();
  Port port;
  const auto earlier =
      static_cast<uint16_t>(parse_unsigned(read_file(memo, 16).value_or("")).value_or(0));
  Result<net::Listener> opened = net::listen_on({"127.0.0.1", earlier});
  CARREL_TRY(port.listener, opened ? std::move(opened) : net::listen_on({"127.0.0.1", 0}));
  std::ignore = replace_file(memo, concat(port.listener.address.port), 0600);
  url_ = port.url();
  log_info("listening on " + url_);
  listen(std::move(port.listener.socket), frontends::Origin::remote);
  return url_;
}

void Listeners::open(Fd local, std::optional<Port> port, std::optional<Port> port_for_nodes) {
  listen(std::move(local), frontends::Origin::local);
  if (port_for_nodes) {
    tls_for_nodes_ = port_for_nodes->tls;
    listen(std::move(port_for_nodes->listener.socket), frontends::Origin::node);
  }
  if (!port) return;
  tls_ = port->tls;
  url_ = port->url();
  listen(std::move(port->listener.socket), frontends::Origin::remote);
}

Task<> Listeners::accept_from(WatchedFd* listener, frontends::Origin origin) {
  while (listener->get() >= 0) {
    Fd connection(::accept4(listener->get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (connection && origin != frontends::Origin::local) {
      const std::optional<net::Tls>& tls =
          origin == frontends::Origin::node ? tls_for_nodes_ : tls_;
      http_.adopt_remote(std::move(connection), tls ? &*tls : nullptr, origin);
    } else if (connection) {
      if (is_our_user(connection)) loop_.spawn(sort_local(std::exchange(connection, {})));
      connection.reset();
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
      log_error(fail_errno("accept a caller").error().message);
      co_await closing_.wait_until(Clock::now() + 200ms);
    }
    if (listener->get() >= 0) co_await listener->readable();
  }
}

// Picks the frontend by the first byte: HTTP starts with a capital letter, and the CLI's protocol
// with the low byte of a short length.
Task<> Listeners::sort_local(Fd connection) {
  char first = 0;
  while (!closed_ && ::recv(connection.get(), &first, 1, MSG_PEEK | MSG_DONTWAIT) < 0 &&
         errno == EAGAIN) {
    WatchedFd waiting(loop_, std::move(connection));
    unsorted_.insert(&waiting);
    co_await waiting.readable();
    unsorted_.erase(&waiting);
    connection = waiting.release();
  }
  if (closed_) co_return;
  if (first >= 'A' && first <= 'Z') {
    http_.adopt_local(std::move(connection));
  } else {
    cli_.adopt(std::move(connection), owner_authority(), frontends::Origin::local);
  }
}

void Listeners::close_port() {
  for (size_t i = 1; i < listeners_.size(); ++i) listeners_[i]->close();
}

void Listeners::close() {
  closed_ = true;
  closing_.notify();
  for (const auto& listener : listeners_) listener->close();
  for (WatchedFd* waiting : unsorted_) waiting->close();
}

}  // namespace carrel
