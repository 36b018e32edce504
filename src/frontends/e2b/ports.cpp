// Forwards requests to a sandbox's ports. Each port has its own host name, and so its own origin,
// which is why a request keeps its cookies and credentials.
#include "frontends/e2b/request.h"
#include "frontends/http/forwarding.h"
#include "frontends/http/port_hosts.h"
#include "lib/base/text.h"

namespace carrel::frontends::e2b {

Handled serve_port(Request* r, uint16_t port) {
  CARREL_CO_CHECK(co_await r->enter());
  const net::Head& head = r->exchange.head();
  http::Forwarding how{
      head.target,
      net::without(head.headers, "e2b-sandbox-id e2b-sandbox-port e2b-traffic-access-token")};
  std::string mask = r->sandboxes.find(r->id).value().booking->host_mask;
  if (!mask.empty()) {
    constexpr std::string_view kPlace = "${PORT}";
    for (size_t at = 0; (at = mask.find(kPlace)) != std::string::npos;)
      mask.replace(at, kPlace.size(), concat(port));
    how.headers = http::with_host(std::move(how.headers), head, mask);
  }
  co_return co_await http::forward(&r->exchange, r->sandbox, port, &how);
}

}  // namespace carrel::frontends::e2b
