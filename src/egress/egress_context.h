#pragma once

#include <set>

#include "egress/certificates.h"
#include "egress/connection_queries.h"
#include "egress/git_logins.h"
#include "lib/address/ip_address.h"
#include "lib/base/masking.h"
#include "lib/net/socket.h"

namespace carrel {

// The operator's own proxy, from the daemon's environment variables.
struct UpstreamProxy {
  Address address;
  // The value of Proxy-Authorization. Empty if the proxy's URL has no login.
  std::string authorization;
  std::optional<Mask> password;
};

// Asks the proxy at the other end of `socket` to connect it to a place.
Task<Result<>> open_tunnel(net::Socket* socket, Address place, UpstreamProxy proxy);

class Egress;

// The state that the outgoing connections of all sandboxes share.
class EgressContext {
 public:
  EgressContext(Loop& loop, db::Executor& database, Secrets& secrets);

  Loop& loop() const { return loop_; }
  Secrets& secrets() const { return secrets_; }
  Certificates& certificates() { return certificates_; }
  GitLogins& git_logins() { return git_logins_; }
  db::ConnectionQueries& counts() { return counts_; }
  // Includes the connections that are still open.
  Task<Result<std::vector<ConnectionCount>>> counts_of(ConversationKey key);

  // Returns nullopt for a direct connection. A proxy setting that cannot be used is an error, so
  // the proxy is never bypassed.
  Result<std::optional<UpstreamProxy>> proxy_for(const Address& place) const;

  // Whether `address` is one of this machine's. A service there may trust any local caller.
  bool is_own(const IpAddress& address);

  // Every live Egress. Each one adds itself when constructed and removes itself when destroyed.
  std::set<Egress*>& users() { return users_; }
  // Call this at a steady interval.
  void check_time();
  // Cuts every connection.
  void close();

 private:
  Loop& loop_;
  Secrets& secrets_;
  Certificates certificates_;
  GitLogins git_logins_{loop_};
  db::ConnectionQueries counts_;
  Result<std::optional<UpstreamProxy>> web_proxy_;
  Result<std::optional<UpstreamProxy>> proxy_;
  std::string no_proxy_;
  std::vector<IpAddress> own_;
  Clock::time_point own_until_;
  std::set<Egress*> users_;
};

// One sandbox's DNS look-ups. They have a thread of their own, so that slow ones delay no other
// sandbox.
class Lookups {
 public:
  explicit Lookups(Loop& loop) : loop_(loop), looking_up_(loop) {}

  Task<Result<std::vector<IpAddress>>> addresses_of(std::string host);
  // The name server's whole reply, or an empty text.
  Task<std::string> records_of(std::string name, uint16_t type);
  // Makes every look-up that has not begun fail, so that the daemon can stop.
  void close() { closed_ = true; }

 private:
  struct Found {
    Result<std::vector<IpAddress>> addresses;
    Clock::time_point until;
  };

  Loop& loop_;
  Mutex looking_up_;
  std::map<std::string, Found> found_;
  bool closed_ = false;
};

}  // namespace carrel
