#include "services/conversations/conversation_services.h"

namespace carrel {

Task<Result<>> ConversationServices::open() {
  budgets.scale_to(2 * deps.runtime.limits_of(Environment()).memory_bytes.value_or(0));
  CARREL_CO_CHECK(co_await bookings.open());
  co_return co_await reaper.open();
}

Task<> ConversationServices::close() {
  registry.begin_closing();
  budgets.close();
  for (const LiveSandbox* sandbox : live.all()) sandbox->link().end("the daemon was stopped");
  std::vector<ConversationKey> keys;
  for (const auto& [key, entry] : registry.entries()) keys.push_back(key);
  // Locking a conversation stores the notice of its sandbox's end.
  for (const ConversationKey& key : keys) std::ignore = co_await registry.lock(key);
}

}  // namespace carrel
