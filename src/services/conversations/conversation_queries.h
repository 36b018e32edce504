#pragma once

#include <set>
#include "db/executor.h"
#include "services/environments/environment_queries.h"

namespace carrel::db {

// For use inside a transaction. Both cover the notices and additions, and writing covers the
// booking.
Result<std::optional<Conversation>> read_conversation(Database& database,
                                                      const ConversationKey& key);
Result<> write_conversation(Database& database, const Conversation& conversation);

// Rows are read without their bookings, which BookingIndex keeps.
class ConversationQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::optional<Conversation>>> find_conversation(ConversationKey key);
  // These two leave out the notices and additions. A tenant's come in the order of their ids.
  Task<Result<std::vector<Conversation>>> all_conversations();
  Task<Result<std::vector<Conversation>>> list_conversations(ConversationKey after, int64_t limit,
                                                             bool in_all_tenants);
  // Stores the row, its notices, its booking and the revision, or none of them.
  Task<Result<>> save(Conversation conversation, std::optional<NewRevision> revision);
  // Stores its notices alone. A power cut may bring back those that this took away.
  Task<Result<>> drop_notices(Conversation remaining);
  void drop_notices_soon(Conversation remaining);
  // With its notices, snapshots and events.
  Task<Result<>> delete_conversation(ConversationKey key);
  // Those that any conversation or snapshot names.
  Task<Result<std::set<std::string>>> disks_in_use();
  // Oldest first.
  Task<Result<std::vector<Snapshot>>> list_snapshots(ConversationKey key);
  Task<Result<>> add_snapshot(ConversationKey key, Snapshot snapshot);
  Task<Result<>> delete_snapshot(ConversationKey key, std::string name);
};

}  // namespace carrel::db
