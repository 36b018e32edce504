#include "frontends/http/port_hosts.h"

#include "lib/address/address.h"
#include "lib/base/text.h"

namespace carrel::frontends::http {

std::optional<PortHost> port_host_in(const net::Head& head) {
  const std::string_view host = head.header("host");
  const std::string_view label = host.substr(0, host.find('.'));
  const size_t dash = label.find('-');
  if (dash == std::string_view::npos || !parse_unsigned(label.substr(0, dash))) return std::nullopt;
  return PortHost{label.substr(0, dash), lower_case(label.substr(dash + 1))};
}

std::optional<std::string> domain_of_ports(const Exchange& exchange) {
  if (!exchange.services().domain.empty()) return exchange.services().domain;
  const auto called = parse_server_url(concat("http://", exchange.head().header("host")));
  if (!called) return "localhost";
  if (is_loopback(called->host)) return concat("localhost:", called->port);
  if (called->host.ends_with(".localhost")) return concat(called->host, ":", called->port);
  return std::nullopt;
}

net::Headers with_host(net::Headers headers, const net::Head& head, std::string host) {
  headers = net::without(std::move(headers), "host x-forwarded-host");
  headers.emplace_back("host", std::move(host));
  headers.emplace_back("x-forwarded-host", head.header("host"));
  return headers;
}

}  // namespace carrel::frontends::http
