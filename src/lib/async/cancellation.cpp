#include "lib/async/cancellation.h"

namespace carrel {

Error call_cancelled() { return {Code::io_error, "the call was cancelled", ""}; }

void Cancellation::propagate_to(std::weak_ptr<Cancellation> other) {
  when_cancelled([weak = std::move(other)] {
    if (const auto same = weak.lock()) same->cancel();
  });
}

void Cancellation::when_cancelled(Action action) {
  if (cancelled_) return action();
  actions_.push_back(std::move(action));
}

void Cancellation::cancel() {
  cancelled_ = true;
  for (Action& action : std::exchange(actions_, {})) action();
}

Result<> Cancellation::check() const {
  if (cancelled_) return std::unexpected(call_cancelled());
  return {};
}

Task<bool> sleep_unless_cancelled(Loop* loop, Clock::duration time, Cancellation* cancellation) {
  const Clock::time_point deadline = Clock::now() + time;
  const auto cancelled = std::make_shared<Event>(*loop);
  cancellation->when_cancelled([weak = std::weak_ptr(cancelled)] {
    if (const auto event = weak.lock()) event->notify();
  });
  while (!cancellation->cancelled() && Clock::now() < deadline)
    co_await cancelled->wait_until(deadline);
  co_return !cancellation->cancelled();
}

}  // namespace carrel
