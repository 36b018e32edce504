#pragma once

#include <map>
#include "lib/json/json.h"
#include "lib/net/http.h"
#include "lib/net/idle_pool.h"
#include "lib/net/socket.h"
#include "lib/net/tls.h"
#include "model/conversation/nodes.h"
#include "model/policy/authority.h"

namespace carrel::cluster {

// On a request from another node that carries no token, this header says whose request it is.
inline constexpr std::string_view kOnBehalfHeader = "carrel-node-as";
inline constexpr std::string_view kOnBehalfOfOwner = "owner";
net::Headers::value_type on_behalf_of(const Authority& who);

// The error for a connection that broke after the request was sent, so the request may have run.
std::unexpected<Error> link_to_node_broke();

// Connections to the other nodes. They speak the HTTP API, over TLS with the cluster's own key.
class Peers {
 public:
  explicit Peers(Loop& loop) : loop_(loop) {}

  void trust(net::Tls tls) { tls_ = std::move(tls); }
  // A failure means that nothing was sent.
  Task<Result<std::shared_ptr<net::Socket>>> connect(std::string address);
  // Keeps a connection for reuse. Its response must have been read to the end.
  void keep(const std::string& address, std::shared_ptr<net::Socket> socket);
  // Closes the connections to nodes without a lease, since a stalled node would never close them
  // itself.
  void check(std::span<const Node> nodes);

  // Sends a request without a body. The other node's error is returned unchanged.
  Task<Result<json::value>> ask(std::string address, Authority who, std::string method,
                                std::string target);

 private:
  // An idle connection is dropped well before the other node would close it.
  static constexpr auto kLongestKept = std::chrono::seconds(30);

  Loop& loop_;
  net::Tls tls_;
  net::IdlePool idle_{kLongestKept};
  std::multimap<std::string, std::weak_ptr<net::Socket>> open_;
};

// Sends a request without a body, and reads the head of its response.
Task<Result<>> send_request(net::Socket* socket, net::HttpReader* response, std::string line,
                            net::Headers headers);
// Reads the error from the body of an unsuccessful response.
Task<Error> refusal_of(net::HttpReader* response);

}  // namespace carrel::cluster
