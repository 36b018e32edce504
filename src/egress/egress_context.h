#pragma once

#include <set>

#include "egress/certificates.h"
#include "lib/address/ip_address.h"
#include "lib/base/masking.h"
#include "lib/net/socket.h"

namespace carrel {

// The operator's own proxy, from the daemon's variables.
struct UpstreamProxy {
  Address address;
  // For Proxy-Authorization; empty if its URL has no login.
  std::string authorization;
  std::optional<Mask> password;
};

// Asks the proxy at the other end of `socket` to connect it to a place.
Task<Result<>> open_tunnel(net::Socket* socket, Address place, UpstreamProxy proxy);

class Egress;

// What the connections of all sandboxes share.
class EgressContext {
 public:
  EgressContext(Loop& loop, Secrets& secrets);

  Loop& loop() const { return loop_; }
  Secrets& secrets() const { return secrets_; }
  Certificates& certificates() { return certificates_; }

  // Nothing if the way is direct. A proxy that cannot be used is an error, and is never gone round.
  Result<std::optional<UpstreamProxy>> proxy_for(const Address& place) const;

  // Whether it is one of this machine's, where a service may trust whatever comes from within.
  bool is_own(const IpAddress& address);

  // Each is here for as long as it exists.
  std::set<Egress*>& users() { return users_; }
  // Call this at a steady interval.
  void check_time();
  // Cuts every connection.
  void close();

 private:
  Loop& loop_;
  Secrets& secrets_;
  Certificates certificates_;
  Result<std::optional<UpstreamProxy>> web_proxy_;
  Result<std::optional<UpstreamProxy>> proxy_;
  std::string no_proxy_;
  std::vector<IpAddress> own_;
  Clock::time_point own_until_;
  std::set<Egress*> users_;
};

// One sandbox's look-ups. They have a thread of their own, so that slow ones delay no other
// sandbox.
class Lookups {
 public:
  explicit Lookups(Loop& loop) : loop_(loop), turn_(loop) {}

  Task<Result<std::vector<IpAddress>>> addresses_of(std::string host);
  // A look-up that has not begun then fails, so that the daemon can stop.
  void close() { closed_ = true; }

 private:
  struct Found {
    Result<std::vector<IpAddress>> addresses;
    Clock::time_point until;
  };

  Loop& loop_;
  Mutex turn_;
  std::map<std::string, Found> found_;
  bool closed_ = false;
};

}  // namespace carrel
