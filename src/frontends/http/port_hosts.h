#pragma once

#include "frontends/http/exchange.h"

// A sandbox's port has the host name PORT-NAME.DOMAIN, and so an origin of its own. NAME cannot be
// guessed, and is the only credential. E2B's ports and previews differ only in how they make it.
namespace carrel::frontends::http {

struct PortHost {
  std::string_view port;
  std::string name;
};
std::optional<PortHost> port_host_in(const net::Head& head);

// --domain, or for a caller on loopback `localhost`, or the name beneath it that was called, with
// the port. Otherwise the server knows of no domain that leads to it.
std::optional<std::string> domain_of_ports(const Exchange& exchange);

// Shows the server inside another Host, and the true one in X-Forwarded-Host.
net::Headers with_host(net::Headers headers, const net::Head& head, std::string host);

}  // namespace carrel::frontends::http
