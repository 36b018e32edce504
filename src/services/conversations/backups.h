#pragma once

#include "services/conversations/snapshots.h"

namespace carrel {

// Backs a running install up. The database is copied first and each disk afterwards, so a restored
// install is like one that has crashed: its files may be newer than its trail, and never older.
class Backups {
 public:
  Backups(const ConversationDependencies& deps, ConversationRegistry& registry,
          SpecResolver& resolver, Snapshots& snapshots)
      : deps_(deps), registry_(registry), resolver_(resolver), snapshots_(snapshots) {}

  // The database must be SQLite. Returns remarks on what the backup lacks.
  Task<Result<std::vector<std::string>>> write(Who who, std::shared_ptr<Fd> file,
                                               Cancellation* cancellation);
  // Raises a notice in each conversation, at the first start after a restore.
  Task<Result<>> tell_of_restore();

 private:
  const ConversationDependencies& deps_;
  ConversationRegistry& registry_;
  SpecResolver& resolver_;
  Snapshots& snapshots_;
};

}  // namespace carrel
