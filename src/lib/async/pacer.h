#pragma once

#include "lib/async/loop.h"

namespace carrel {

// Slows the reading of a peer that floods, so that it gets a fifth of the loop's time at most.
class Pacer {
 public:
  explicit Pacer(Loop& loop) : pause_(loop) {}

  // Call this after handling each piece.
  Task<> pace(Clock::time_point began, size_t bytes) {
    // A nanosecond a byte stands for the reading, which is not timed.
    work_ += Clock::now() - began + std::chrono::nanoseconds(bytes);
    if (work_ < std::chrono::milliseconds(10) || ended_) co_return;
    co_await pause_.wait_until(Clock::now() + (4 * std::exchange(work_, {})));
  }
  // What it has sent so far was asked for.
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
