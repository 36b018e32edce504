#pragma once

#include "services/conversations/snapshots.h"

namespace carrel {

// Backs a running install up. The database is copied first and each disk afterwards, so a restored
// install is like one that has crashed: its files may be newer than its trail, and never older.
class Backups {
 public:
  Backups(const ConversationDependencies& deps, Snapshots& snapshots)
      : deps_(deps), snapshots_(snapshots) {}

  // The database must be SQLite. Returns remarks on what the backup lacks.
  Task<Result<std::vector<std::string>>> write(Who who, std::shared_ptr<Fd> file);

 private:
  const ConversationDependencies& deps_;
  Snapshots& snapshots_;
};

}  // namespace carrel
