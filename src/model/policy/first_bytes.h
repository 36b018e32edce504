#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/result.h"

// What the first bytes that a program sends say about its connection.
namespace carrel {

enum class Protocol : uint8_t { undecided, tls, http1, http2, other };

// Whatever a lenient server could take for TLS or HTTP counts as that, so that it has to pass their
// strict parsers.
Protocol protocol_of(std::string_view bytes);
// Whether undecided bytes are how a usual client of TLS or HTTP begins.
bool is_usual_start(std::string_view bytes);
// Whether a server's first bytes are those of HTTP/2, which need not wait for its client's.
bool is_http2_greeting(std::string_view bytes);

struct ClientHello {
  // Empty if the hello has none.
  std::string name;
  std::vector<std::string> protocols;
  bool operator==(const ClientHello&) const = default;
};

// Returns nullopt if more bytes are needed. The hello may be spread over many records.
Result<std::optional<ClientHello>> parse_client_hello(std::string_view bytes);

}  // namespace carrel
