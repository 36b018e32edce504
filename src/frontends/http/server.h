#pragma once

#include <map>

#include "frontends/e2b/frontend.h"
#include "frontends/http/exchange.h"
#include "frontends/http/mcp_sessions.h"
#include "frontends/http/preview_hosts.h"

namespace carrel::frontends::http {

// Owns the HTTP connections, and serves their requests.
class Server {
 public:
  Server(const Services& services, CliFrontend& cli);

  // `tls`, if set, outlives the server.
  void adopt_remote(Fd connection, const net::Tls* tls, Origin origin);
  // Serves a connection whose peer is known to be the daemon's own user.
  void adopt_local(Fd connection);

  // Ends idle connections, and returns once the requests that are under way have been answered, or
  // at the deadline, or on hurry().
  Task<> drain(Clock::time_point deadline);
  void hurry();
  // Returns when every connection has ended.
  Task<> close();

 private:
  struct Connection {
    std::shared_ptr<net::Socket> socket;
    Origin origin = Origin::remote;
    // Until the client has authenticated, the connection may be closed to make room.
    bool is_anonymous = true;
    bool hung_up = false;
    Exchange* exchange = nullptr;
    std::optional<Clock::time_point> end_by;
    Budgets::Lease place;
  };

  void adopt(Fd fd, Origin origin, const net::Tls* tls);
  void make_room_for_anonymous();
  Task<> serve(uint64_t number, const net::Tls* tls);
  Task<bool> serve_one(Connection* connection);
  static void interrupt(Connection& connection, const Error& reason);
  void recheck_tokens();
  Task<> keep_time();
  Task<> watch_hangups();

  const Services& services_;
  McpSessions mcp_;
  PreviewHosts previews_;
  Worker parser_;
  Shared shared_;
  e2b::Frontend e2b_;
  // Keyed by order of arrival.
  std::map<uint64_t, Connection> connections_;
  uint64_t arrivals_ = 0;
  size_t most_anonymous_;
  // An epoll set that reports only hang-ups. Nothing reads a socket while its command runs, so they
  // would otherwise go unnoticed.
  WatchedFd hangups_;
  Event changed_;
  Event clock_;
  bool clock_runs_ = false;
  bool draining_ = false;
  bool hurried_ = false;
};

}  // namespace carrel::frontends::http
