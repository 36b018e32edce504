#pragma once

#include "services/conversations/registry.h"

namespace carrel {

// What each audience of a conversation has yet to be told. A notice stays until it is acknowledged.
class Notices {
 public:
  Notices(db::Executor& database, ConversationRegistry& registry)
      : queries_(database), registry_(registry) {}

  // Without an `audience`, returns the notices of both audiences.
  Task<Result<std::vector<Notice>>> pending(Who who, std::string id,
                                            std::optional<Audience> audience);
  // Returns how many of `notices` were pending. Without `wait`, a failure to store the change only
  // brings them back later.
  Task<Result<size_t>> acknowledge(Who who, std::string id, std::vector<std::string> notices,
                                   bool wait = true);

 private:
  db::ConversationQueries queries_;
  ConversationRegistry& registry_;
};

}  // namespace carrel
