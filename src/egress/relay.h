#pragma once

#include "lib/net/socket.h"

namespace carrel {

// The two ends of one connection.
struct Ends {
  std::shared_ptr<net::Socket> inside;
  std::shared_ptr<net::Socket> outside;

  // With a reset, so that neither side takes what it got for the whole.
  void cut() const;
};

// In each direction, passes on a clean end as one, and cuts both for anything else.
Task<> relay_both_ways(Loop* loop, const Ends* ends);

}  // namespace carrel
