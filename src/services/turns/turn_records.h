#pragma once

#include "lib/base/lendable.h"
#include "services/turns/turn.h"

namespace carrel::turns {

// Finds a conversation's turns: the one in memory, and those in the database.
class TurnRecords {
 public:
  using Slots = std::map<ConversationKey, Lendable<TurnSlot>>;

  TurnRecords(const tools::Gateway::Parts& services, db::Executor& database)
      : services_(services), queries_(database) {}

  std::shared_ptr<TurnSlot> turn_slot_of(const ConversationKey& key);
  // Null if no turn is under way.
  std::shared_ptr<Turn> turn_at(const ConversationKey& key) const;
  Slots& slots() { return slots_; }
  db::TurnQueries& queries() { return queries_; }
  TurnLog::Parts log_parts() { return {services_.loop, services_.event_log, queries_}; }

  Task<Result<ConversationKey>> check_access(Who who, std::string conversation);
  // Waits for the memory that the turn's newest events take once they are read and sent.
  Task<Result<Budgets::Lease>> room_for(db::StoredTurn row, int64_t most_events);
  Task<Result<std::shared_ptr<TurnLog>>> read(db::StoredTurn row);
  // The caller must hold the slot's mutex. An empty id means the latest turn. Returns null if there
  // is no such turn. A turn that an earlier daemon left open is concluded.
  Task<Result<std::shared_ptr<TurnLog>>> load(TurnSlot* slot, ConversationKey key, std::string id);
  // A transcript, for a model, of the turns between `after` and `current`. For `files`, see
  // transcript_of().
  Task<std::string> recall(const TurnLog* current, std::string after, std::string files);

 private:
  const tools::Gateway::Parts& services_;
  db::TurnQueries queries_;
  Slots slots_;
};

}  // namespace carrel::turns
