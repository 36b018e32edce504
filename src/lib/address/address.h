#pragma once

#include <cstdint>
#include <string>

#include "lib/base/result.h"

namespace carrel {

inline constexpr uint16_t kHttpPort = 80;
inline constexpr uint16_t kHttpsPort = 443;
inline uint16_t usual_port(bool tls) { return tls ? kHttpsPort : kHttpPort; }

// A host and a TCP port.
struct Address {
  // A name or an IP address. An IPv6 address has no brackets here.
  std::string host;
  uint16_t port = 0;

  // HOST:PORT, or [ADDRESS]:PORT.
  std::string text() const;
};

// The base URL of a server.
struct ServerUrl : Address {
  bool tls = false;
  // Empty, or a path without a final slash.
  std::string prefix;
};

// The URL of one HTTP resource.
struct WebUrl : Address {
  bool tls = false;
  // The path and the query.
  std::string target;
};

// Parses HOST:PORT, :PORT or PORT. The host defaults to loopback, and port 0 means any free port.
Result<Address> parse_listen_address(std::string_view text);
// http[s]://HOST[:PORT][/PATH]
Result<ServerUrl> parse_server_url(std::string_view text);
// Like parse_server_url(), but accepts a query and keeps the path as it is.
Result<WebUrl> parse_web_url(std::string_view text);
// Accepts 1 to 65535.
Result<uint16_t> parse_port(std::string_view text);

// Decides from the text of `host` alone, without a DNS look-up.
bool is_loopback(std::string_view host);

}  // namespace carrel
