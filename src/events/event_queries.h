#pragma once

#include "db/executor.h"

namespace carrel::db {

struct OutcomeCount {
  int64_t hour_ms = 0;
  std::string status;
  int64_t count = 0;
};

struct NewEvent {
  ConversationKey conversation;
  AuditEvent event;
  // Empty unless it is a turn's.
  std::string turn;
};

class EventQueries : public Queries {
 public:
  using Queries::Queries;

  // Returns at once, and does not wait for the disk even then. Events get their numbers here.
  void append_events(std::vector<NewEvent> events);
  Task<Result<std::vector<AuditEvent>>> list_events(ConversationKey key, EventRange range);
  // Of all turns that have ended, or paused, since then.
  Task<Result<std::vector<OutcomeCount>>> count_outcomes(int64_t since_ms);
  // Folded from the newest events that tell of denials and approvals.
  Task<Result<Denials>> list_denials(ConversationKey key);
  // Call this inside a transaction.
  Result<> insert_event(const NewEvent& event);
};

}  // namespace carrel::db
