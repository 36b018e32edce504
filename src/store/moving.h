#pragma once

#include "core/nodes.h"
#include "store/database.h"

namespace carrel::store {

// Copies every row of a SQLite database into a blank PostgreSQL one, or none. `node` gets all the
// conversations.
Result<> copy_install(Database& from, Database& to, const Node& node);

}  // namespace carrel::store
