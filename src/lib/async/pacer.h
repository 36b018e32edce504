#pragma once

#include "lib/async/loop.h"

namespace carrel {

// Throttles reading from a peer that floods us, so that the peer takes at most a fifth of the event
// loop's time.
class Pacer {
 public:
  explicit Pacer(Loop& loop) : pause_(loop) {}

  // Call this after handling each piece of input. `began` is when the handling started.
  Task<> pace(Clock::time_point began, size_t bytes) {
    // The read itself is not timed, so it is estimated at one nanosecond a byte.
    work_ += Clock::now() - began + std::chrono::nanoseconds(bytes);
    if (work_ < std::chrono::milliseconds(10) || ended_) co_return;
    co_await pause_.wait_until(Clock::now() + (4 * std::exchange(work_, {})));
  }
  // Forgets the time used so far. Call this when the peer's input was a reply that we asked for.
  void forgive() { work_ = {}; }
  void end() {
    ended_ = true;
    pause_.notify();
  }

 private:
  Clock::duration work_{};
  bool ended_ = false;
  Event pause_;
};

}  // namespace carrel
