#pragma once

#include "lib/async/cancellation.h"

namespace carrel {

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
