#pragma once

#include "base/fd.h"
#include "core/address.h"

// These look names up, and so block.
namespace carrel::net {

struct Listener {
  Fd socket;
  // With the port that it got.
  Address address;
};

Result<Listener> listen_on(const Address& address);
Result<Fd> connect_to(const Address& address);

// No delay for small writes, and probes that find a peer which vanished without a word.
void tune_connection(const Fd& socket);

}  // namespace carrel::net
