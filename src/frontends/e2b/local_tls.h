#pragma once

#include "frontends/common/services.h"

// Code for E2B puts https:// before a port's host name. So a plain port on loopback also takes TLS,
// for the names under `localhost`.
namespace carrel::frontends::e2b {

bool offers_local_tls(const Services& services);

// Waits for a plain connection's first byte. Returns the context for a handshake, or null if the
// client begins none.
Task<const net::Tls*> local_tls_for(const Services* services, net::Socket* socket);

// Returns the variables that make Node and Python trust those names, and writes the files that they
// name. `present` has the caller's values of the same variables, whose authorities are kept.
Task<Result<std::vector<NamedText>>> trust_variables(const Services* services,
                                                     std::vector<NamedText> present);

}  // namespace carrel::frontends::e2b
