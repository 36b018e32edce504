#pragma once

#include <poll.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "lib/base/system.h"

namespace carrel::guest {

// The descriptors and deadline for one call of poll(). The set is rebuilt each round, so it cannot
// get out of step with the jobs.
class Watches {
 public:
  void clear() {
    watched_.clear();
    deadline_.reset();
  }
  void add(int fd, int events) {
    if (fd >= 0) watched_.push_back({.fd = fd, .events = static_cast<short>(events), .revents = 0});
  }
  void wake_by(Clock::time_point time) { deadline_ = std::min(time, deadline_.value_or(time)); }

  Result<> wait() {
    int timeout = -1;
    if (deadline_) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now());
      timeout = static_cast<int>(std::clamp<int64_t>(left.count(), 0, 3'600'000));
    }
    if (::poll(watched_.data(), watched_.size(), timeout) < 0 && errno != EINTR) {
      return fail_errno("wait");
    }
    return {};
  }

  int events(int fd) const {
    const auto found = std::ranges::find(watched_, fd, &pollfd::fd);
    return found != watched_.end() ? found->revents : 0;
  }

  bool ready(int fd) const {
    return std::ranges::any_of(watched_,
                               [fd](pollfd one) { return one.fd == fd && one.revents != 0; });
  }

 private:
  std::vector<pollfd> watched_;
  std::optional<Clock::time_point> deadline_;
};

}  // namespace carrel::guest
