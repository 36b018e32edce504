#include "frontends/http/server.h"

#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>

#include "frontends/e2b/local_tls.h"
#include "frontends/http/dispatch.h"
#include "lib/base/scope.h"
#include "lib/net/tcp.h"

namespace carrel::frontends::http {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestHead = 10s;
// Longer than the minute that load balancers keep an idle connection, so that they close first.
constexpr auto kLongestIdle = 75s;
constexpr auto kLongestLinger = 5s;
// How long an interrupted exchange has to send its error.
constexpr auto kInterruptGrace = 500ms;
constexpr auto kTick = 200ms;

size_t most_anonymous() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return std::min<size_t>(files.rlim_cur / 4, 1024);
}

}  // namespace

Server::Server(const Services& services, CliFrontend& cli)
    : services_(services),
      mcp_(services),
      parser_(services.loop),
      shared_{services, cli, mcp_, previews_, parser_},
      most_anonymous_(most_anonymous()),
      hangups_(services.loop, Fd(::epoll_create1(EPOLL_CLOEXEC))),
      changed_(services.loop),
      clock_(services.loop) {
  services.tokens.when_revoked([this] { recheck_tokens(); });
  services.loop.spawn(watch_hangups());
}

void Server::adopt_remote(Fd connection, const net::Tls* tls, Origin origin) {
  net::tune_connection(connection);
  make_room_for_anonymous();
  adopt(std::move(connection), origin, tls);
}

void Server::adopt_local(Fd connection) { adopt(std::move(connection), Origin::local, nullptr); }

// Closes the oldest unauthenticated connection if there are too many, so that they cannot use up
// the descriptors that real callers need.
void Server::make_room_for_anonymous() {
  if (connections_.size() < most_anonymous_) return;
  const auto is_anonymous = [](const auto& each) {
    return each.second.is_anonymous && each.second.socket->get() >= 0 &&
           (each.second.exchange == nullptr || !each.second.exchange->authority);
  };
  if (static_cast<size_t>(std::ranges::count_if(connections_, is_anonymous)) < most_anonymous_)
    return;
  std::ranges::find_if(connections_, is_anonymous)->second.socket->close();
}

void Server::adopt(Fd fd, Origin origin, const net::Tls* tls) {
  const uint64_t number = ++arrivals_;
  epoll_event interest{.events = EPOLLRDHUP | EPOLLONESHOT, .data = {.u64 = number}};
  if (draining_ || ::epoll_ctl(hangups_.get(), EPOLL_CTL_ADD, fd.get(), &interest) != 0) return;
  connections_[number] = {.socket = std::make_shared<net::Socket>(services_.loop, std::move(fd)),
                          .origin = origin,
                          .is_anonymous = origin != Origin::local};
  services_.loop.spawn(serve(number, tls));
  if (!std::exchange(clock_runs_, true)) services_.loop.spawn(keep_time());
}

Task<> Server::serve(uint64_t number, const net::Tls* tls) {
  Connection& connection = connections_.at(number);
  net::Socket& socket = *connection.socket;
  const AtExit forget([&] {
    socket.close();
    connections_.erase(number);
    changed_.notify();
    if (connections_.empty()) clock_.notify();
  });
  socket.limit_waits(std::nullopt, Clock::now() + kLongestHead);
  if (tls == nullptr && connection.origin == Origin::remote)
    tls = co_await e2b::local_tls_for(&services_, &socket);
  if (tls != nullptr) {
    const Result<> secured = co_await socket.accept_tls(tls);
    if (!secured) co_return;
    if (connection.origin == Origin::node) connection.is_anonymous = false;
  }
  for (bool again = true; again && !draining_;) {
    const bool has_request = co_await socket.fill_to(1);
    if (!has_request) co_return;
    again = co_await serve_one(&connection);
    // Requests that were sent ahead would otherwise be served with no wait for anyone else.
    if (again && !socket.unread().empty()) co_await services_.loop.yield();
    socket.limit_waits(std::nullopt, Clock::now() + kLongestIdle);
  }
  socket.limit_waits(std::nullopt, Clock::now() + (draining_ ? kInterruptGrace : kLongestLinger));
  co_await socket.linger();
}

Task<bool> Server::serve_one(Connection* connection) {
  Exchange exchange(shared_, connection->socket, connection->place);
  connection->exchange = &exchange;
  const AtExit done([&] {
    connection->exchange = nullptr;
    changed_.notify();
  });
  connection->socket->limit_waits(std::nullopt, Clock::now() + kLongestHead);
  const Result<> head = co_await exchange.request.read_head();
  connection->socket->limit_waits(std::nullopt, std::nullopt);
  if (!head) {
    exchange.response.close_afterwards();
    co_await exchange.finish(head);
    co_return false;
  }
  exchange.origin = connection->origin;
  if (exchange.origin == Origin::local) exchange.authority = owner_authority();
  if (connection->hung_up) exchange.cancellation.cancel();
  if (PreviewHosts::takes(exchange.head())) {
    co_await previews_.serve(&exchange);
  } else if (e2b::Frontend::takes(exchange.head())) {
    co_await e2b_.serve(&exchange);
  } else {
    co_await dispatch(&exchange);
  }
  if (exchange.authority) connection->is_anonymous = false;
  co_return exchange.response.keeps_connection();
}

Task<> Server::watch_hangups() {
  while (hangups_.get() >= 0) {
    std::array<epoll_event, 64> events;
    const int count = ::epoll_wait(hangups_.get(), events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) {
      const auto found = connections_.find(events[i].data.u64);
      // A socket whose input was ended here after a timeout also reports a hang-up.
      if (found == connections_.end() || found->second.socket->timed_out()) continue;
      found->second.hung_up = true;
      if (Exchange* exchange = found->second.exchange) exchange->cancellation.cancel();
    }
    if (count <= 0) co_await hangups_.readable();
  }
}

void Server::interrupt(Connection& connection, const Error& reason) {
  if (!connection.end_by) connection.end_by = Clock::now() + kInterruptGrace;
  if (connection.exchange != nullptr) connection.exchange->interrupt(reason);
}

void Server::recheck_tokens() {
  for (auto& [number, connection] : connections_) {
    if (connection.exchange == nullptr || !connection.exchange->authority ||
        connection.exchange->is_relayed)
      continue;
    if (const Result<> holds = services_.tokens.recheck(*connection.exchange->authority); !holds)
      interrupt(connection, holds.error());
  }
}

Task<> Server::keep_time() {
  while (!connections_.empty()) {
    co_await clock_.wait_until(Clock::now() + kTick);
    recheck_tokens();
    const auto now = Clock::now();
    for (auto& [number, connection] : connections_) {
      connection.socket->check_time(now);
      if (connection.end_by && now >= *connection.end_by) connection.socket->close();
    }
  }
  clock_runs_ = false;
}

Task<> Server::drain(Clock::time_point deadline) {
  draining_ = true;
  for (auto& [number, connection] : connections_) {
    if (connection.exchange == nullptr) connection.socket->close();
    if (connection.exchange != nullptr) connection.exchange->response.close_afterwards();
  }
  const auto is_under_way = [](const auto& each) {
    const Exchange* exchange = each.second.exchange;
    return exchange != nullptr && (exchange->authority || exchange->is_relayed) &&
           !exchange->is_lasting;
  };
  while (!hurried_ && Clock::now() < deadline && std::ranges::any_of(connections_, is_under_way)) {
    co_await changed_.wait_until(deadline);
  }
}

void Server::hurry() {
  hurried_ = true;
  changed_.notify();
}

Task<> Server::close() {
  draining_ = true;
  // The code is not a retryable one, because the call may have partly run.
  const Error stopped{Code::sandbox_lost, "the daemon was stopped during the call",
                      "the call may have run in part; conversations keep their files"};
  for (auto& [number, connection] : connections_) interrupt(connection, stopped);
  while (!connections_.empty()) co_await changed_.wait();
  hangups_.close();
}

}  // namespace carrel::frontends::http
