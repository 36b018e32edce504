#pragma once

#include <span>
#include <string_view>

#include "db/sqlite.h"

namespace carrel::db {

// Migration N takes the database from version N to N + 1. Never edit a released migration.
std::span<const std::string_view> migrations();

// Applies the missing migrations, each in one transaction with its version number. Refuses a
// database that is newer than `steps`.
Result<> migrate(Database& database, std::span<const std::string_view> steps);

}  // namespace carrel::db
