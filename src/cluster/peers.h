#pragma once

#include <map>
#include "lib/json/json.h"
#include "lib/net/http.h"
#include "lib/net/socket.h"
#include "lib/net/tls.h"
#include "model/conversation/nodes.h"
#include "model/policy/authority.h"

namespace carrel::cluster {

// On a connection from another node: whose request it is, if it has no token of its own.
inline constexpr std::string_view kOnBehalfHeader = "carrel-node-as";
inline constexpr std::string_view kOnBehalfOfOwner = "owner";
net::Headers::value_type on_behalf_of(const Authority& who);

// The request was sent, so it may have run.
std::unexpected<Error> link_to_node_broke();

// Connections to the other nodes. They speak the HTTP API, over TLS with the cluster's own key.
class Peers {
 public:
  explicit Peers(Loop& loop) : loop_(loop) {}

  void trust(net::Tls tls) { tls_ = std::move(tls); }
  // A failure means that nothing was sent.
  Task<Result<std::shared_ptr<net::Socket>>> connect(std::string address);
  // For one whose response was read to its end.
  void keep(const std::string& address, std::shared_ptr<net::Socket> socket);
  // Closes those to any node without a lease: one that has stalled would never do so itself.
  void check(std::span<const Node> nodes);

  // For a request without a body. That node's error is returned as it is.
  Task<Result<json::value>> ask(std::string address, Authority who, std::string method,
                                std::string target);

 private:
  struct Idle {
    std::shared_ptr<net::Socket> socket;
    Clock::time_point since;
  };

  Loop& loop_;
  net::Tls tls_;
  std::multimap<std::string, Idle> idle_;
  std::multimap<std::string, std::weak_ptr<net::Socket>> open_;
};

// Sends a request without a body, and reads the head of its response.
Task<Result<>> send_request(net::Socket* socket, net::HttpReader* response, std::string line,
                            net::Headers headers);
// Reads the body of a response that is no success.
Task<Error> refusal_of(net::HttpReader* response);

}  // namespace carrel::cluster
