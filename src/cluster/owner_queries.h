#pragma once

#include "db/executor.h"
#include "model/conversation/nodes.h"

namespace carrel::db {

struct Takeover {
  struct Verdict {
    Conversation conversation;
    // If false, the old node keeps the files, so that they can be salvaged if it comes back.
    bool old_files_may_go = false;
    // No event is recorded if the type is empty.
    AuditEvent event;
  };

  ConversationKey key;
  std::string from;
  std::string to;
  // Runs on the database's thread. An error rolls the takeover back.
  std::function<Result<Verdict>(OrphanedConversation)> decide;
};

// Records which node owns each conversation.
class OwnerQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::optional<Node>>> find_owner(ConversationKey key);
  // Fills in the node of each row. The rows are sorted by key.
  Task<Result<>> add_owners(std::vector<Conversation>* rows);
  // These two do nothing if another node was quicker, or if the old owner has renewed its lease.
  Task<Result<>> claim(ConversationKey key, std::string node);
  Task<Result<>> take_over(const Takeover* takeover);
  // Returns up to `limit` conversations that are due to be reset or ended, and whose node has no
  // lease.
  Task<Result<std::vector<ConversationKey>>> claim_overdue(int64_t limit);

 private:
  Result<> move_files(const Takeover& takeover, Conversation conversation, bool node_has_stopped);
};

}  // namespace carrel::db
