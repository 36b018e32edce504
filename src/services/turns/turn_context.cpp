#include "services/turns/turn_context.h"

namespace carrel::turns {

void TurnContext::fail_with(const Failure& failure) {
  if (is_over()) return;
  if (!is_paused) log->add_failure(failure);
  is_harness_ended = is_paused;
  stop->cancel();
  changed->notify();
}

void TurnContext::cancel(const Details& by) {
  if (is_over()) return;
  log->add("cancel", members_of(by));
  stop->cancel();
  changed->notify();
}

void TurnContext::end_harness() {
  if (is_over()) return;
  is_harness_ended = true;
  stop->cancel();
  changed->notify();
  // End the harness at once, before it can send anything to its model.
  if (agent) agent->end("was ended while its turn was paused");
}

void TurnContext::fail_if_flooded() {
  if (log->is_overfull()) fail_with(agent->failure(std::string(kFloods)));
}

}  // namespace carrel::turns
