#include "store/migrations.h"

#include <array>

#include "base/text.h"

namespace carrel::store {

std::span<const std::string_view> migrations() {
  static constexpr auto kMigrations = std::to_array<std::string_view>({
      R"(
      CREATE TABLE environment_revisions (
        name TEXT NOT NULL,
        revision INTEGER NOT NULL,
        path TEXT NOT NULL,
        source TEXT NOT NULL,
        created_ms INTEGER NOT NULL,
        PRIMARY KEY (name, revision)
      ) STRICT;
      CREATE TABLE conversations (
        tenant TEXT NOT NULL,
        id TEXT NOT NULL,
        environment TEXT NOT NULL,
        provider TEXT NOT NULL,
        image TEXT NOT NULL,
        disk TEXT NOT NULL,
        generation INTEGER NOT NULL,
        created_ms INTEGER NOT NULL,
        PRIMARY KEY (tenant, id)
      ) STRICT;
      )",
      R"(
      ALTER TABLE conversations ADD COLUMN discarded_disk TEXT NOT NULL DEFAULT '';
      ALTER TABLE conversations ADD COLUMN last_active_ms INTEGER NOT NULL DEFAULT 0;
      ALTER TABLE conversations ADD COLUMN awake INTEGER NOT NULL DEFAULT 1;
      ALTER TABLE conversations ADD COLUMN sleep_after_ms INTEGER NOT NULL DEFAULT 900000;
      ALTER TABLE conversations ADD COLUMN reset_after_ms INTEGER NOT NULL DEFAULT 604800000;
      CREATE TABLE notices (
        tenant TEXT NOT NULL,
        conversation TEXT NOT NULL,
        position INTEGER NOT NULL,
        id TEXT NOT NULL,
        reason INTEGER NOT NULL,
        audience INTEGER NOT NULL,
        text TEXT NOT NULL,
        generation INTEGER NOT NULL,
        PRIMARY KEY (tenant, conversation, position),
        FOREIGN KEY (tenant, conversation) REFERENCES conversations ON DELETE CASCADE
      ) STRICT;
      )",
  });
  return kMigrations;
}

Result<> migrate(Sqlite& database, std::span<const std::string_view> steps) {
  size_t version = 0;
  CARREL_CHECK(database.query("PRAGMA user_version", {}, [&](const Row& row) {
    version = static_cast<size_t>(row.number(0));
  }));
  if (version > steps.size()) {
    return fail(Code::version_mismatch,
                concat("the database has version ", version, ", and this Carrel knows only up to ",
                       steps.size()),
                "use the newer Carrel that wrote it, or another CARREL_HOME");
  }
  for (; version < steps.size(); ++version) {
    CARREL_CHECK(database.transaction([&] {
      return database.script(concat(steps[version], "; PRAGMA user_version = ", version + 1));
    }));
  }
  return {};
}

}  // namespace carrel::store
