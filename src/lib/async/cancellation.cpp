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

}  // namespace carrel
