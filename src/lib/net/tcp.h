#pragma once

#include <vector>

#include "lib/address/address.h"
#include "lib/address/ip_address.h"
#include "lib/base/fd.h"

// These look names up, and so block.
namespace carrel::net {

struct Listener {
  Fd socket;
  // With the port that it got.
  Address address;
};

Result<Listener> listen_on(const Address& address);
Result<Fd> connect_to(const Address& address);
// Never empty.
Result<std::vector<IpAddress>> look_up(const std::string& host);

std::vector<IpAddress> own_addresses();

// Does not wait: Socket::connected() does. It gives up when it has asked again so many times.
// Nothing, with errno set, if it fails at once.
Fd start_connecting(const IpAddress& address, uint16_t port, int retries);

// No delay for small writes, and probes that find a peer which vanished without a word.
void tune_connection(const Fd& socket);

}  // namespace carrel::net
