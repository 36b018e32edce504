#pragma once

#include <functional>
#include <string>

#include "frontends/http/route.h"
#include "lib/net/proxy.h"

namespace carrel::frontends::http {

struct Forwarding {
  // The path and the query.
  std::string target;
  net::Headers headers;
  // May be unset.
  std::function<void(net::Headers&)> amend_response;
};

// Takes a token out of the WebSocket protocols that `head` offers.
net::Headers without_bearer_protocol(net::Headers headers, const net::Head& head);

// Passes the request, which may be for a WebSocket, through the proxy to `server`, and the response
// back. Returns whether `server` can take another request. After an error, the client has either no
// response yet, or a broken connection.
Task<Result<bool>> pass_through(Exchange* x, net::Socket* server, const Forwarding* how,
                                bool keeps_server);

// The same for a server in the sandbox.
Handled forward(Exchange* x, std::shared_ptr<SandboxHandle> sandbox, uint16_t port,
                const Forwarding* how);

}  // namespace carrel::frontends::http
