#pragma once

#include <functional>
#include <string>
#include "frontends/http/route.h"

namespace carrel::frontends::http {

struct Forwarding {
  // The path and the query.
  std::string target;
  net::Headers headers;
  std::function<void(net::Headers&)> amend_response;
};

// Returns `headers` without those in `names`, a space-separated list.
net::Headers without(net::Headers headers, std::string_view names);

// Copies one direction of an upgraded connection until it ends, then ends the output of `to`.
Task<> pass_upgraded(net::Socket* from, net::Socket* to);

// Passes the request, which may be for a WebSocket, to a server in the sandbox. The client's
// connection is closed afterwards.
Handled forward(Exchange* x, std::shared_ptr<SandboxHandle> sandbox, uint16_t port,
                const Forwarding* how);

}  // namespace carrel::frontends::http
