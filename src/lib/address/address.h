#pragma once

#include <cstdint>
#include <string>

#include "lib/base/result.h"

namespace carrel {

inline constexpr uint16_t kHttpPort = 80;
inline constexpr uint16_t kHttpsPort = 443;
inline uint16_t usual_port(bool tls) { return tls ? kHttpsPort : kHttpPort; }

struct Address {
  // Without brackets.
  std::string host;
  uint16_t port = 0;

  // HOST:PORT, or [ADDRESS]:PORT.
  std::string text() const;
};

struct ServerUrl : Address {
  bool tls = false;
  // Empty, or a path without a final slash.
  std::string prefix;
};

struct WebUrl : Address {
  bool tls = false;
  // The path and the query.
  std::string target;
};

// With no host it is loopback, and port 0 asks for any.
Result<Address> parse_listen_address(std::string_view text);
// http[s]://HOST[:PORT][/PATH]
Result<ServerUrl> parse_server_url(std::string_view text);
// The same, with any path and query.
Result<WebUrl> parse_web_url(std::string_view text);
// From 1 to 65535.
Result<uint16_t> parse_port(std::string_view text);

// By spelling alone: nothing is looked up.
bool is_loopback(std::string_view host);

}  // namespace carrel
