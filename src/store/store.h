#pragma once

#include <optional>
#include <vector>

#include "core/conversation.h"
#include "core/environment.h"
#include "loop/loop.h"
#include "store/sqlite.h"

namespace carrel::store {

struct NewRevision {
  std::string name;
  EnvironmentFile file;
};

// All that the daemon keeps in its database. The work happens on a thread of its own.
class Store {
 public:
  // Opens and migrates. This one call blocks.
  static Result<Sqlite> open_database(const std::string& path);
  Store(Loop& loop, Sqlite database) : database_(std::move(database)), worker_(loop) {}

  Task<Result<std::optional<Conversation>>> find_conversation(std::string id);
  // In the order of their ids, and without their notices.
  Task<Result<std::vector<Conversation>>> list_conversations();
  Task<Result<>> delete_conversation(std::string id);

  // The newest revision.
  Task<Result<std::optional<EnvironmentFile>>> find_environment(std::string name);

  // Stores the row, its notices and the revision, or none of them. A revision that equals the
  // newest one is not stored again.
  Task<Result<>> save(Conversation conversation, std::optional<NewRevision> revision);

 private:
  Result<std::optional<EnvironmentFile>> newest_revision(const std::string& name);

  Sqlite database_;
  Worker worker_;
};

}  // namespace carrel::store
