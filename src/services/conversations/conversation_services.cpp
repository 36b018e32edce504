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
  std::vector<std::shared_ptr<LiveSandbox>> stopping;
  for (const auto& [key, entry] : registry.entries()) {
    if (entry.is_alive()) stopping.emplace_back(entry.sandbox())->begin_stopping_services();
  }
  for (const std::shared_ptr<LiveSandbox>& sandbox : stopping) co_await sandbox->stop_services();
  for (const LiveSandbox* sandbox : live.all()) sandbox->link().end("the daemon was stopped");
  std::vector<ConversationKey> keys;
  for (const auto& [key, entry] : registry.entries()) keys.push_back(key);
  // Locking a conversation stores the notice of its sandbox's end.
  for (const ConversationKey& key : keys) std::ignore = co_await registry.lock(key);
}

}  // namespace carrel
