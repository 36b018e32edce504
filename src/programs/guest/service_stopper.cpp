#include "programs/guest/service_stopper.h"

#include <csignal>

#include "protocol/codec.h"
#include "protocol/guest_calls.h"

namespace carrel::guest {

void ServiceStopper::add(uint32_t call, Mark mark) {
  if (mark.id != 0) services_.emplace(call, std::move(mark));
}

// The guest hears only of its own children's exits, so it has to look.
void ServiceStopper::watch(Watches& watches) const {
  if (channel_) watches.wake_by(Clock::now() + std::chrono::milliseconds(5));
}

void ServiceStopper::advance() {
  if (!channel_) return;
  while (!services_.empty()) {
    const auto last = std::prev(services_.end());
    const std::vector<pid_t> left = processes_with(last->second);
    if (!deadline_) {
      deadline_ = Clock::now() + wire::StopServices::kPatience;
      for (const pid_t each : left) ::kill(each, SIGTERM);
    }
    if (!left.empty() && Clock::now() < *deadline_) return;
    services_.erase(last);
    deadline_.reset();
  }
  session_.send(
      {.kind = wire::Kind::result, .channel = *channel_, .payload = wire::encode(Exit())});
  channel_.reset();
}

}  // namespace carrel::guest
