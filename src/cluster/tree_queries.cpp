#include "cluster/tree_queries.h"

#include "lib/base/text.h"

namespace carrel::db {

namespace {

Result<> drop_trees(Database& database, std::string_view condition,
                    std::initializer_list<Database::Value> values) {
  return database.query(concat("WITH gone AS (DELETE FROM saved_trees t WHERE ", condition,
                               " RETURNING object) INSERT INTO chores SELECT '', object, 0 FROM "
                               "gone ON CONFLICT DO NOTHING"),
                        values);
}

}  // namespace

Result<std::optional<SavedTree>> read_saved_tree(Database& database, std::string_view kind,
                                                 std::string_view name) {
  std::optional<SavedTree> found;
  CARREL_CHECK(database.query(
      "SELECT kind, name, object, digest, generation, saved_ms FROM saved_trees WHERE kind = ? AND "
      "name = ?",
      {kind, name}, [&](const Row& row) {
        found = {row.text(0), row.text(1), row.text(2), row.text(3), row.number(4), row.number(5)};
      }));
  return found;
}

Result<> add_chore(Database& database, std::string_view node, std::string_view subject,
                   int64_t delay_ms) {
  return database.query(
      "INSERT INTO chores VALUES (?1, ?2, carrel_now() + ?3) ON CONFLICT (node, subject) DO UPDATE "
      "SET due_ms = carrel_now() + ?3",
      {node, subject, delay_ms});
}

Task<Result<std::optional<SavedTree>>> TreeQueries::find_saved_tree(std::string kind,
                                                                    std::string name) {
  const auto job = [&] { return read_saved_tree(database_, kind, name); };
  co_return co_await worker_.run(job);
}

Task<Result<>> TreeQueries::schedule_deletion(std::string object, int64_t delay_ms) {
  const auto job = [&] { return add_chore(database_, "", object, delay_ms); };
  co_return co_await worker_.run(job);
}

Task<Result<>> TreeQueries::save_tree(SavedTree tree) {
  const auto write = [&]() -> Result<> {
    CARREL_CHECK(drop_trees(database_, "kind = ? AND name = ?", {tree.kind, tree.name}));
    CARREL_CHECK(database_.query(
        "INSERT INTO saved_trees VALUES (?, ?, ?, ?, ?, ?)",
        {tree.kind, tree.name, tree.object, tree.digest, tree.generation, tree.saved_ms}));
    return database_.query("DELETE FROM chores WHERE node = '' AND subject = ?", {tree.object});
  };
  co_return co_await transaction(write);
}

Task<Result<>> TreeQueries::drop_tree(std::string kind, std::string name) {
  const auto job = [&] { return drop_trees(database_, "kind = ? AND name = ?", {kind, name}); };
  co_return co_await worker_.run(job);
}

Task<Result<>> TreeQueries::release_original(std::string disk) {
  return query("UPDATE chores SET due_ms = 0, awaits = '' WHERE awaits = ?", {disk});
}

// Spares trees saved in the last hour, whose image or bundle may be about to be stored.
Task<Result<>> TreeQueries::drop_unused_trees() {
  const auto job = [&] {
    return drop_trees(database_,
                      "kind IN ('layers', 'bundles') AND saved_ms < carrel_now() - 3600000 AND NOT "
                      "EXISTS (SELECT 1 FROM image_parts WHERE value = t.name) AND NOT EXISTS "
                      "(SELECT 1 FROM bundles WHERE digest = 'sha256:'::bytea || t.name)",
                      {});
  };
  co_return co_await worker_.run(job);
}

// A claimed chore becomes due again after a minute, unless it is finished.
Task<Result<std::vector<std::string>>> TreeQueries::claim_chores(std::string node, int64_t limit) {
  return select_all(
      "UPDATE chores SET due_ms = carrel_now() + 60000 WHERE node = ?1 AND subject IN (SELECT "
      "subject FROM chores WHERE node = ?1 AND due_ms <= carrel_now() LIMIT ?2 FOR UPDATE SKIP "
      "LOCKED) RETURNING subject",
      {node, limit}, [](const Row& row) { return row.text(0); });
}

Task<Result<>> TreeQueries::finish_chore(std::string node, std::string subject) {
  return query("DELETE FROM chores WHERE node = ? AND subject = ?", {node, subject});
}

}  // namespace carrel::db
