#pragma once

#include <map>

#include "lib/net/socket.h"

namespace carrel::net {

// Connections that are kept for another request, each under the name of the place that it leads to.
class IdlePool {
 public:
  explicit IdlePool(Clock::duration longest_idle) : longest_idle_(longest_idle) {}

  void keep(const std::string& place, std::shared_ptr<Socket> socket);
  // Returns a connection that the peer has neither closed nor written to, or null if there is none.
  std::shared_ptr<Socket> take(const std::string& place);
  void drop_expired();

 private:
  struct Idle {
    std::shared_ptr<Socket> socket;
    Clock::time_point since;
  };

  Clock::duration longest_idle_;
  std::multimap<std::string, Idle> idle_;
};

}  // namespace carrel::net
