#pragma once

#include "db/database.h"
#include "model/conversation/nodes.h"

namespace carrel::db {

// Copies every row of a SQLite database into a blank PostgreSQL database, in one transaction.
// `node` becomes the owner of all the conversations.
Result<> copy_install(Database& from, Database& to, const Node& node);

}  // namespace carrel::db
