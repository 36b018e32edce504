#pragma once

#include <set>

#include "frontends/cli/frontend.h"
#include "frontends/http/server.h"
#include "lib/base/home.h"
#include "lib/net/tcp.h"
#include "model/config/daemon_settings.h"

namespace carrel {

// The TCP port of `serve --listen`.
struct Port {
  net::Listener listener;
  std::optional<net::Tls> tls;

  std::string url() const;
};
// Returns nullopt if the settings ask for no port.
Result<std::optional<Port>> open_port(const DaemonSettings& settings);

// Accepts connections, and hands each to its frontend.
class Listeners {
 public:
  Listeners(Loop& loop, frontends::CliFrontend& cli, frontends::http::Server& http)
      : loop_(loop), cli_(cli), http_(http), closing_(loop) {}

  void open(Fd local, std::optional<Port> port, std::optional<Port> port_for_nodes);
  void close_port();
  // Returns the URL of the TCP port, and opens one on loopback if there is none. It prefers the
  // port number in the file `memo`, so that an open console finds the next daemon.
  Result<std::string> find_port(const std::string& memo);
  void close();

 private:
  void listen(Fd socket, frontends::Origin origin);
  Task<> accept_from(WatchedFd* listener, frontends::Origin origin);
  Task<> sort_local(Fd connection);

  Loop& loop_;
  frontends::CliFrontend& cli_;
  frontends::http::Server& http_;
  std::optional<net::Tls> tls_;
  std::optional<net::Tls> tls_for_nodes_;
  std::string url_;
  // The Unix socket's listener comes first.
  std::vector<std::unique_ptr<WatchedFd>> listeners_;
  // Local connections that have not sent their first byte yet.
  std::set<WatchedFd*> unsorted_;
  Event closing_;
  bool closed_ = false;
};

}  // namespace carrel
