#pragma once

#include <csignal>
#include <optional>
#include "guest/watches.h"
#include "wire/notes.h"

namespace carrel::guest {

// Holds every process still once the node's lease has run out, since another node may then run the
// same conversation. It is the guest's work because the daemon may be what has stalled.
class Fence {
 public:
  void renew(const wire::Lease& lease) {
    until_ = Clock::time_point(std::chrono::milliseconds(lease.until_ms));
    if (!has_lapsed() && std::exchange(holds_, false)) ::kill(-1, SIGCONT);
  }
  bool has_lapsed() const { return until_ && Clock::now() >= *until_; }

  void watch(Watches& watches) const {
    if (until_ && !holds_) watches.wake_by(*until_);
  }
  void advance() {
    if (has_lapsed() && !std::exchange(holds_, true)) ::kill(-1, SIGSTOP);
  }

 private:
  std::optional<Clock::time_point> until_;
  bool holds_ = false;
};

}  // namespace carrel::guest
