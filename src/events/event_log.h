#pragma once

#include <map>

#include "events/event_queries.h"
#include "lib/async/metrics.h"
#include "lib/base/details.h"

namespace carrel {

// Each conversation's audit trail. Events are stored in batches, so that no call waits for the
// database. A crash can therefore lose the latest events.
class EventLog {
 public:
  EventLog(Loop& loop, db::Executor& database, Metrics& metrics)
      : loop_(loop), queries_(database), metrics_(metrics) {}

  // `type` must be a literal. If `key` has no conversation id, the event is only counted in the
  // metrics.
  void record(const ConversationKey& key, std::string_view type, const Details& details);
  // Like record(), for an event that also belongs to the running turn, if there is one.
  void record_shared(const ConversationKey& key, std::string_view type, const Details& details);
  // While a conversation has a tap, its record_shared() events go to the tap, which must pass them
  // on to record_of_turn().
  using Tap = std::function<void(std::string_view type, const Details&)>;
  void tap(const ConversationKey& key, Tap tap);
  void record_of_turn(const ConversationKey& key, const std::string& turn, AuditEvent event);
  void flush();
  // Also records the repeats that were being counted.
  void close();
  // Like record(), for an event that a program can cause at no cost. Once the same `subject` has
  // come a few times in a row, the rest are only counted, in a `repeated` event.
  void record_foldable(const ConversationKey& key, std::string_view type, const Details& details,
                       std::string subject);
  // Call this before the conversation's row is deleted, which takes the rest. It deletes in small
  // steps, so that it needs little room and holds nobody up.
  Task<Result<>> delete_most(ConversationKey key);

  Task<Result<std::vector<AuditEvent>>> read(ConversationKey key, EventRange range);
  Task<Result<Denials>> denials(ConversationKey key);
  // Counts the last day's turns on every node, each by its last outcome. Those of throwaways and of
  // removed conversations count too.
  Task<Result<std::vector<db::OutcomeCount>>> count_outcomes();
  struct Feed {
    Event changed;
    uint64_t batches = 0;
  };
  // For as long as the caller holds the feed, it is told of each batch that has events of this
  // conversation.
  std::shared_ptr<Feed> follow(const ConversationKey& key);

 private:
  struct Repeats {
    std::string type;
    std::string subject;
    uint64_t count = 0;
    std::optional<Timer> ending;
  };

  void end_repeats(const ConversationKey& key);

  Loop& loop_;
  db::EventQueries queries_;
  Metrics& metrics_;
  std::vector<db::NewEvent> pending_;
  std::map<ConversationKey, Repeats> repeats_;
  std::map<ConversationKey, Tap> taps_;
  std::map<ConversationKey, std::weak_ptr<Feed>> followers_;
};

// Who asked: the token's id, or "owner".
Details asked_by(const Authority& who);

}  // namespace carrel
