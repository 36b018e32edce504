#include "events/event_log.h"

#include "events/masked_places.h"

namespace carrel {
namespace {

constexpr auto kBatchDelay = std::chrono::milliseconds(25);
constexpr Metric kEvents{"carrel_events_total",
                         "Commands, file calls, wakes, notices and other events, by type."};

}  // namespace

void EventLog::record(const ConversationKey& key, std::string_view type, const Details& details) {
  record_of_turn(key, "",
                 {.time_ms = unix_milliseconds(),
                  .type = std::string(type),
                  .details = key.id.empty() ? "" : details.json()});
}

void EventLog::record_shared(const ConversationKey& key, std::string_view type,
                             const Details& details) {
  const auto found = taps_.find(key);
  found != taps_.end() ? found->second(type, details) : record(key, type, details);
}

void EventLog::tap(const ConversationKey& key, Tap tap) {
  taps_.erase(key);
  if (tap) taps_.emplace(key, std::move(tap));
}

void EventLog::record_of_turn(const ConversationKey& key, const std::string& turn,
                              AuditEvent event) {
  metrics_.count(kEvents, concat("type=\"", event.type, "\""));
  if (key.id.empty()) return;
  if (pending_.empty()) loop_.after(kBatchDelay, [this] { flush(); });
  event.details = with_masked_places(std::move(event.details));
  pending_.push_back({key, std::move(event), turn});
}

void EventLog::flush() {
  if (pending_.empty()) return;
  for (const db::NewEvent& each : pending_) {
    const auto found = followers_.find(each.conversation);
    if (const auto changed = found != followers_.end() ? found->second.lock() : nullptr)
      changed->notify();
  }
  ++batches_;
  queries_.append_events(std::exchange(pending_, {}));
}

Task<Result<std::vector<AuditEvent>>> EventLog::read(ConversationKey key, EventRange range) {
  flush();
  return queries_.list_events(std::move(key), range);
}

Task<Result<Denials>> EventLog::denials(ConversationKey key) {
  flush();
  return queries_.list_denials(std::move(key));
}

Task<Result<std::vector<db::OutcomeCount>>> EventLog::count_outcomes(int64_t since_ms) {
  flush();
  return queries_.count_outcomes(since_ms);
}

std::shared_ptr<Event> EventLog::follow(const ConversationKey& key) {
  std::erase_if(followers_, [](const auto& each) { return each.second.expired(); });
  std::shared_ptr<Event> changed = followers_[key].lock();
  if (!changed) followers_[key] = changed = std::make_shared<Event>(loop_);
  return changed;
}

Details asked_by(const Authority& who) { return Details().add("by", caller_name(who)); }

}  // namespace carrel
