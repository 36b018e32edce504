#pragma once

#include "db/executor.h"
#include "model/conversation/nodes.h"

namespace carrel::db {

// Call these two inside a transaction.
Result<std::optional<SavedTree>> read_saved_tree(Database& database, std::string_view kind,
                                                 std::string_view name);
// Schedules a deletion. If `node` is empty, `subject` is an object in the bucket, which any node
// may delete. Otherwise `subject` is a disk on that node.
Result<> add_chore(Database& database, std::string_view node, std::string_view subject,
                   int64_t delay_ms);

class TreeQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::optional<SavedTree>>> find_saved_tree(std::string kind, std::string name);
  // These two schedule the deletion of the object that they replace or drop.
  Task<Result<>> save_tree(SavedTree tree);
  Task<Result<>> drop_tree(std::string kind, std::string name);
  Task<Result<>> drop_unused_trees();
  // Call this once a moved disk has been restored or given up. Its previous node may then delete
  // the original.
  Task<Result<>> release_original(std::string disk);
  Task<Result<>> schedule_deletion(std::string object, int64_t delay_ms);
  // If `node` is empty, returns objects that are due for deletion. Otherwise returns disks that
  // have moved away from that node.
  Task<Result<std::vector<std::string>>> claim_chores(std::string node, int64_t limit);
  Task<Result<>> finish_chore(std::string node, std::string subject);
};

}  // namespace carrel::db
