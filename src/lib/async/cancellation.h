#pragma once

#include <memory>
#include <vector>

#include "lib/async/loop.h"

namespace carrel {

Error call_cancelled();

// Cancels one piece of work.
class Cancellation {
 public:
  // Closes `call` on cancel(), or at once if already cancelled.
  template <class Call>
  std::shared_ptr<Call> track(std::shared_ptr<Call> call) {
    when_cancelled([weak = std::weak_ptr(call)] {
      if (const auto open = weak.lock()) open->close();
    });
    return call;
  }
  // Cancels `other` along with this one, unless `other` has been destroyed by then.
  void propagate_to(std::weak_ptr<Cancellation> other);
  // Runs `action` on cancel(), or at once if already cancelled. Actions are never unregistered, so
  // `action` may run after the work that registered it has ended.
  void when_cancelled(Action action);
  void cancel();
  Result<> check() const;
  bool cancelled() const { return cancelled_; }

 private:
  bool cancelled_ = false;
  std::vector<Action> actions_;
};

// Sleeps for `time`. Returns false if the sleep was cancelled.
Task<bool> sleep_unless_cancelled(Loop* loop, Clock::duration time, Cancellation* cancellation);

}  // namespace carrel
