#pragma once

#include <map>

#include "events/event_queries.h"
#include "lib/async/metrics.h"
#include "lib/base/details.h"

namespace carrel {

// Each conversation's audit trail. Events are stored in batches, so that no call waits for one, and
// a crash can lose those of its last moment.
class EventLog {
 public:
  EventLog(Loop& loop, db::Executor& database, Metrics& metrics)
      : loop_(loop), queries_(database), metrics_(metrics) {}

  // `type` is a literal. With no conversation's id, the event is only counted.
  void record(const ConversationKey& key, std::string_view type, const Details& details);
  // The same, for one that is also a turn's if one is under way.
  void record_shared(const ConversationKey& key, std::string_view type, const Details& details);
  // While it is set, it gets those events, and must pass them on to the next call.
  using Tap = std::function<void(std::string_view type, const Details&)>;
  void tap(const ConversationKey& key, Tap tap);
  void record_of_turn(const ConversationKey& key, const std::string& turn, AuditEvent event);
  void flush();
  // How many it has sent to the store.
  uint64_t batches() const { return batches_; }

  Task<Result<std::vector<AuditEvent>>> read(ConversationKey key, EventRange range);
  Task<Result<Denials>> denials(ConversationKey key);
  Task<Result<std::vector<db::OutcomeCount>>> count_outcomes(int64_t since_ms);
  // It is notified of each batch that has events of that conversation, for as long as it is held.
  std::shared_ptr<Event> follow(const ConversationKey& key);

 private:
  Loop& loop_;
  db::EventQueries queries_;
  Metrics& metrics_;
  std::vector<db::NewEvent> pending_;
  uint64_t batches_ = 0;
  std::map<ConversationKey, Tap> taps_;
  std::map<ConversationKey, std::weak_ptr<Event>> followers_;
};

// Who asked: the token's id, or "owner".
Details asked_by(const Authority& who);

}  // namespace carrel
