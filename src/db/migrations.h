#pragma once

#include <span>
#include <string_view>

#include "db/sqlite.h"

namespace carrel::db {

// Migration N takes the database from version N to N + 1. A released one is never edited.
std::span<const std::string_view> migrations();

// Applies those that are missing, each in a transaction with its version. Refuses a newer database.
Result<> migrate(Database& database, std::span<const std::string_view> steps);

}  // namespace carrel::db
