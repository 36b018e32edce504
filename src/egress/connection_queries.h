#pragma once

#include "db/executor.h"

namespace carrel {

// What a conversation has done at one place.
struct ConnectionCount {
  // HOST:PORT, or a name whose records were looked up.
  std::string target;
  // The entry of `allow` that suffices for it.
  std::string entry;
  int64_t connections = 0;
  // The attempts that were allowed, and for which at most the name was looked up.
  int64_t failed = 0;
  int64_t sent_bytes = 0;
  int64_t received_bytes = 0;
  int64_t last_ms = 0;
};

}  // namespace carrel

namespace carrel::db {

class ConnectionQueries : public Queries {
 public:
  using Queries::Queries;

  // Queues the write and returns at once. Targets past a conversation's limit are counted under
  // "*".
  void add_counts(ConversationKey key, std::vector<ConnectionCount> counts);
  // Sorted by target.
  Task<Result<std::vector<ConnectionCount>>> list_counts(ConversationKey key);

 private:
  Result<> add_count(const ConversationKey& key, const ConnectionCount& count, bool has_room);
};

}  // namespace carrel::db
