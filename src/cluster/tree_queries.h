#pragma once

#include "db/executor.h"
#include "model/conversation/nodes.h"

namespace carrel::db {

// These two are for use inside a transaction.
Result<std::optional<SavedTree>> read_saved_tree(Database& database, std::string_view kind,
                                                 std::string_view name);
// With no node, `subject` is an object for any to delete. Otherwise it is a disk of that node's.
Result<> add_chore(Database& database, std::string_view node, std::string_view subject,
                   int64_t delay_ms);

class TreeQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::optional<SavedTree>>> find_saved_tree(std::string kind, std::string name);
  // The object that it replaces, or that is dropped, is doomed.
  Task<Result<>> save_tree(SavedTree tree);
  Task<Result<>> drop_tree(std::string kind, std::string name);
  Task<Result<>> drop_unused_trees();
  // It has been restored, or given up, so the node that it came from may delete its own.
  Task<Result<>> release_original(std::string disk);
  Task<Result<>> schedule_deletion(std::string object, int64_t delay_ms);
  // With no node, doomed objects. Otherwise disks that have moved away from it.
  Task<Result<std::vector<std::string>>> claim_chores(std::string node, int64_t limit);
  Task<Result<>> finish_chore(std::string node, std::string subject);
};

}  // namespace carrel::db
