#include "services/conversations/deadline_queue.h"

#include <algorithm>

namespace carrel {

void DeadlineQueue::look_by(const ConversationKey& key, int64_t due_ms) {
  const auto [entry, added] = due_.try_emplace(key, due_ms);
  if (!added && entry->second <= due_ms) return;
  order_.erase({std::exchange(entry->second, due_ms), key});
  order_.emplace(due_ms, key);
  if (order_.begin()->second == key) changed_.notify();
}

void DeadlineQueue::forget(const ConversationKey& key) {
  if (const auto entry = due_.extract(key)) order_.erase({entry.mapped(), key});
}

std::optional<ConversationKey> DeadlineQueue::take_due(int64_t now_ms) {
  if (order_.empty() || order_.begin()->first > now_ms) return std::nullopt;
  ConversationKey key = std::move(order_.extract(order_.begin()).value().second);
  due_.erase(key);
  return key;
}

Task<> DeadlineQueue::wait() {
  // The timer's clock stands still while the machine is suspended, so it is not trusted for long.
  int64_t wait_ms = 60'000;
  if (!order_.empty()) wait_ms = std::min(wait_ms, order_.begin()->first - unix_milliseconds());
  return changed_.wait_until(Clock::now() + std::chrono::milliseconds(wait_ms));
}

}  // namespace carrel
