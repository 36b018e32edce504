#pragma once

#include "ipc/link.h"

namespace carrel {

// A Cancellation that fires after a given time, or earlier if the enclosing work is cancelled.
class TimeLimit {
 public:
  // `whole` is the cancellation of the enclosing work, and may be null.
  TimeLimit(Loop& loop, Clock::duration time, Cancellation* whole) : loop_(loop) {
    restart(time);
    if (whole == nullptr) return;
    whole->when_cancelled([weak = std::weak_ptr(state_)] {
      if (const auto state = weak.lock()) state->cancellation.cancel();
    });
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

// A value that one task provides and other tasks wait for, each with its own deadline.
template <class T>
class Promise : public std::enable_shared_from_this<Promise<T>> {
 public:
  explicit Promise(Loop& loop) : changed_(loop) {}

  // Only the first value is kept; later ones are ignored.
  void give(T value) {
    if (!value_) value_.emplace(std::move(value));
    changed_.notify();
  }
  std::optional<T>& value() { return value_; }

  // Returns when there is a value, `cancellation` fires or `deadline` passes. `cancellation` may be
  // null. The promise must be owned by a shared_ptr.
  Task<> wait(Cancellation* cancellation, std::optional<Clock::time_point> deadline = {}) {
    const auto self = this->shared_from_this();
    if (cancellation != nullptr && !value_) {
      cancellation->when_cancelled([weak = std::weak_ptr(self)] {
        if (const auto same = weak.lock()) same->changed_.notify();
      });
    }
    while (!value_ && (cancellation == nullptr || !cancellation->cancelled()) &&
           (!deadline || Clock::now() < *deadline))
      co_await changed_.wait_until(deadline);
  }

 private:
  Event changed_;
  std::optional<T> value_;
};

}  // namespace carrel
