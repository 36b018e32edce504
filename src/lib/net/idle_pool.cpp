#include "lib/net/idle_pool.h"

#include <sys/socket.h>

namespace carrel::net {

void IdlePool::keep(const std::string& place, std::shared_ptr<Socket> socket) {
  idle_.emplace(place, Idle{std::move(socket), Clock::now()});
}

std::shared_ptr<Socket> IdlePool::take(const std::string& place) {
  drop_expired();
  for (auto found = idle_.find(place); found != idle_.end(); found = idle_.find(place)) {
    std::shared_ptr<Socket> socket = idle_.extract(found).mapped().socket;
    char next = 0;
    if (::recv(socket->get(), &next, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN)
      return socket;
  }
  return nullptr;
}

void IdlePool::drop_expired() {
  std::erase_if(idle_, [oldest = Clock::now() - longest_idle_](const auto& each) {
    return each.second.since < oldest;
  });
}

}  // namespace carrel::net
