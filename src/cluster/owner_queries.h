#pragma once

#include "db/executor.h"
#include "model/conversation/nodes.h"

namespace carrel::db {

struct Takeover {
  struct Verdict {
    Conversation conversation;
    // Otherwise the old node keeps them, should it come back, for whoever wants to salvage them.
    bool old_files_may_go = false;
    // With no type, there is none.
    AuditEvent event;
  };

  ConversationKey key;
  std::string from;
  std::string to;
  // It runs on the store's thread. An error undoes everything.
  std::function<Result<Verdict>(OrphanedConversation)> decide;
};

// Which node has each conversation.
class OwnerQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::optional<Node>>> find_owner(ConversationKey key);
  // Fills in the node of each row. The rows are sorted by key.
  Task<Result<>> add_owners(std::vector<Conversation>* rows);
  // These two do nothing if another node was quicker, or the old one has its lease again.
  Task<Result<>> claim(ConversationKey key, std::string node);
  Task<Result<>> take_over(const Takeover* takeover);
  // Some whose nodes have no lease, and which are due to be reset or ended.
  Task<Result<std::vector<ConversationKey>>> claim_overdue(int64_t limit);

 private:
  Result<> move_files(const Takeover& takeover, Conversation conversation, bool node_has_stopped);
};

}  // namespace carrel::db
