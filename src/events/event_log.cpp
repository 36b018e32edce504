#include "events/event_log.h"

#include "events/masked_places.h"

namespace carrel {
namespace {

constexpr auto kBatchDelay = std::chrono::milliseconds(25);
constexpr uint64_t kRepeatsKept = 10;
constexpr auto kLongestFold = std::chrono::seconds(10);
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

void EventLog::record_foldable(const ConversationKey& key, std::string_view type,
                               const Details& details, std::string subject) {
  const auto found = repeats_.find(key);
  if (found != repeats_.end() && found->second.type == type && found->second.subject == subject) {
    if (++found->second.count > kRepeatsKept)
      return metrics_.count(kEvents, concat("type=\"", type, "\""));
    // Recording an event would end the run of repeats.
    auto run = repeats_.extract(found);
    record(key, type, details);
    repeats_.insert(std::move(run));
    return;
  }
  record(key, type, details);
  if (key.id.empty()) return;
  Repeats& run = repeats_[key];
  run.type = type;
  run.subject = std::move(subject);
  run.count = 1;
  run.ending.emplace(loop_, kLongestFold, [this, key] { end_repeats(key); });
}

void EventLog::end_repeats(const ConversationKey& key) {
  const auto run = repeats_.extract(key);
  if (run && run.mapped().count > kRepeatsKept)
    record(run.key(), "repeated",
           Details().add("of", run.mapped().type).add("times", run.mapped().count - kRepeatsKept));
}

void EventLog::close() {
  while (!repeats_.empty()) end_repeats(repeats_.begin()->first);
  flush();
}

Task<Result<>> EventLog::delete_most(ConversationKey key) {
  flush();
  return queries_.delete_most_events(std::move(key));
}

void EventLog::tap(const ConversationKey& key, Tap tap) {
  taps_.erase(key);
  if (tap) taps_.emplace(key, std::move(tap));
}

void EventLog::record_of_turn(const ConversationKey& key, const std::string& turn,
                              AuditEvent event) {
  metrics_.count(kEvents, concat("type=\"", event.type, "\""));
  if (key.id.empty() && event.type != "outcome") return;
  end_repeats(key);
  if (pending_.empty()) loop_.after(kBatchDelay, [this] { flush(); });
  event.details = with_masked_places(std::move(event.details));
  pending_.push_back({key, std::move(event), turn});
}

void EventLog::flush() {
  if (pending_.empty()) return;
  for (const db::NewEvent& each : pending_) {
    const auto found = followers_.find(each.conversation);
    if (const auto feed = found != followers_.end() ? found->second.lock() : nullptr) {
      ++feed->batches;
      feed->changed.notify();
    }
  }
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

Task<Result<std::vector<db::OutcomeCount>>> EventLog::count_outcomes() {
  flush();
  return queries_.count_outcomes();
}

std::shared_ptr<EventLog::Feed> EventLog::follow(const ConversationKey& key) {
  std::erase_if(followers_, [](const auto& each) { return each.second.expired(); });
  std::shared_ptr<Feed> feed = followers_[key].lock();
  if (!feed) followers_[key] = feed = std::make_shared<Feed>(Event(loop_));
  return feed;
}

Details asked_by(const Authority& who) { return Details().add("by", caller_name(who)); }

}  // namespace carrel
