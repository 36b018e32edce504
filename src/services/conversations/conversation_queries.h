#pragma once

#include <set>
#include "db/executor.h"
#include "services/environments/environment_queries.h"

namespace carrel::db {

// Call these two inside a transaction. Both include the notices and additions, and
// write_conversation() also writes the booking.
Result<std::optional<Conversation>> read_conversation(Database& database,
                                                      const ConversationKey& key);
Result<> write_conversation(Database& database, const Conversation& conversation);

// Rows are read without their bookings, which BookingIndex keeps.
class ConversationQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::optional<Conversation>>> find_conversation(ConversationKey key);
  // These two leave out the notices and additions. list_conversations() sorts by tenant and id.
  Task<Result<std::vector<Conversation>>> all_conversations();
  Task<Result<std::vector<Conversation>>> list_conversations(ConversationKey after, int64_t limit,
                                                             bool in_all_tenants);
  // Stores the row, its notices, its booking and the revision, or none of them.
  Task<Result<>> save(Conversation conversation, std::optional<NewRevision> revision);
  // Stores only the conversation's remaining notices. A power cut may bring back the dropped
  // notices.
  Task<Result<>> drop_notices(Conversation remaining);
  void drop_notices_soon(Conversation remaining);
  // Also deletes the conversation's notices, snapshots and events.
  Task<Result<>> delete_conversation(ConversationKey key);
  // The newest event that has a prompt.
  Task<Result<std::optional<AuditEvent>>> last_prompt(ConversationKey key);
  // The disks that a conversation, a snapshot or a chore of this node refers to.
  Task<Result<std::set<std::string>>> disks_in_use();
  // How many conversations and snapshots each tenant has on this node.
  Task<Result<std::map<std::string, uint64_t>>> count_by_tenant();
  struct OwnedDisk {
    ConversationKey owner;
    std::string disk;
  };
  // Copies a SQLite database to a new file, and returns the disks that the copy names.
  Task<Result<std::vector<OwnedDisk>>> copy_database(std::string file);
  // Oldest first.
  Task<Result<std::vector<Snapshot>>> list_snapshots(ConversationKey key);
  Task<Result<>> add_snapshot(ConversationKey key, Snapshot snapshot);
  Task<Result<>> delete_snapshot(ConversationKey key, std::string name);
};

}  // namespace carrel::db
