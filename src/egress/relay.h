#pragma once

#include "lib/net/socket.h"

namespace carrel {

// The two sockets of one relayed connection: to the program in the sandbox, and to the host.
struct Ends {
  std::shared_ptr<net::Socket> inside;
  std::shared_ptr<net::Socket> outside;

  // Closes both sockets with a reset, so that neither peer takes what it received as complete.
  void cut() const;
};

// Relays one direction.
Task<> pass_on(const Ends* ends, net::Socket* from, net::Socket* to);
// Relays both directions. A clean end of stream is passed on as such, and any other end cuts both
// sockets.
Task<> relay_both_ways(Loop* loop, const Ends* ends);

}  // namespace carrel
