#pragma once

#include <vector>

#include "lib/address/address.h"
#include "lib/address/ip_address.h"
#include "lib/base/fd.h"

// listen_on(), connect_to() and look_up() resolve host names, and so they block.
namespace carrel::net {

// A listening TCP socket.
struct Listener {
  Fd socket;
  // Has the port that was actually bound, even if port 0 was asked for.
  Address address;
};

Result<Listener> listen_on(const Address& address);
Result<Fd> connect_to(const Address& address);
// On success the list is never empty.
Result<std::vector<IpAddress>> look_up(const std::string& host);

std::vector<IpAddress> own_addresses();

// Starts a non-blocking connect; Socket::connected() waits for it. `retries` is how many times the
// kernel resends the SYN. Returns an empty Fd, with errno set, on immediate failure.
Fd start_connecting(const IpAddress& address, uint16_t port, int retries);

// Sets TCP_NODELAY, and turns on keep-alive probes to detect a peer that has silently vanished.
void tune_connection(const Fd& socket);

}  // namespace carrel::net
