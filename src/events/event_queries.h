#pragma once

#include "db/executor.h"
#include "events/trail_trimmer.h"

namespace carrel::db {

struct OutcomeCount {
  int64_t hour_ms = 0;
  std::string status;
  int64_t count = 0;
};

struct NewEvent {
  ConversationKey conversation;
  AuditEvent event;
  // Empty unless the event belongs to a turn.
  std::string turn;
};

class EventQueries : public Queries {
 public:
  using Queries::Queries;

  // Queues the write and returns at once. The write does not wait for the disk. It assigns the
  // events' sequence numbers. An outcome is counted even if it has no conversation to be stored in.
  void append_events(std::vector<NewEvent> events);
  Task<Result<std::vector<AuditEvent>>> list_events(ConversationKey key, EventRange range);
  // Counts the turns whose last outcome came in the last day, by hour and status.
  Task<Result<std::vector<OutcomeCount>>> count_outcomes();
  // Computes the denials from the conversation's newest denial and approval events.
  Task<Result<Denials>> list_denials(ConversationKey key);
  // Leaves the newest few.
  Task<Result<>> delete_most_events(ConversationKey key);
  // Call this inside a transaction.
  Result<> insert_event(const NewEvent& event);

 private:
  // Use this only in a job of `worker_`.
  TrailTrimmer trimmer_{database_};
};

}  // namespace carrel::db
