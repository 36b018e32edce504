#pragma once

#include "db/database.h"
#include "model/conversation/nodes.h"

namespace carrel::db {

// For the store's own files.
Result<std::optional<SavedTree>> read_saved_tree(Database& database, std::string_view kind,
                                                 std::string_view name);
// With no node, `subject` is an object for any to delete. Otherwise it is a disk of that node's.
Result<> add_chore(Database& database, std::string_view node, std::string_view subject,
                   int64_t delay_ms);

}  // namespace carrel::db
