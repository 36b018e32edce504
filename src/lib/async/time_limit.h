#pragma once

#include "lib/async/cancellation.h"

namespace carrel {

// A Cancellation that fires after a given time, or earlier if the enclosing work is cancelled.
class TimeLimit {
 public:
  // `whole` is the cancellation of the enclosing work, and may be null.
  TimeLimit(Loop& loop, Clock::duration time, Cancellation* whole) : loop_(loop) {
    restart(time);
    if (whole != nullptr) whole->propagate_to(std::shared_ptr<Cancellation>(state_, get()));
  }

  void restart(Clock::duration time) {
    timer_.emplace(loop_, time, [state = state_] {
      state->expired = !state->cancellation.cancelled();
      state->cancellation.cancel();
    });
  }

  Cancellation* get() const { return &state_->cancellation; }
  bool expired() const { return state_->expired; }

 private:
  struct State {
    Cancellation cancellation;
    bool expired = false;
  };

  Loop& loop_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::optional<Timer> timer_;
};

}  // namespace carrel
