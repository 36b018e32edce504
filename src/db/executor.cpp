#include "db/executor.h"

#include "db/migrations.h"
#include "model/conversation/nodes.h"

namespace carrel::db {

Result<Sqlite> open_database(const std::string& path) {
  CARREL_TRY(Sqlite database, Sqlite::open(path));
  constexpr int64_t kIncremental = 2;
  const auto can_shrink = [&] {
    return database.read_number("PRAGMA auto_vacuum") == kIncremental;
  };
  // This takes effect at once in a new database, and in any other at its next VACUUM.
  if (!can_shrink()) CARREL_CHECK(database.script("PRAGMA auto_vacuum = INCREMENTAL"));
  // With secure_delete on, as Debian has it, deleting takes as much room again as the rows had.
  CARREL_CHECK(database.script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; "
      "PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 8388608"));
  CARREL_CHECK(migrate(database, migrations()));
  // This needs room for a copy. Without that the database works as it is, and the next start tries
  // again.
  if (!can_shrink()) std::ignore = database.script("VACUUM");
  return database;
}

Task<> Executor::drain() {
  const auto nothing = [] { return true; };
  co_await worker_.run(nothing);
}

Task<> Executor::make_room() {
  const auto job = [&] {
    database_->make_room();
    return true;
  };
  co_await worker_.run(job);
}

void Executor::restore_spare_room() {
  worker_.post([this] { database_->restore_spare_room(); });
}

Task<> Executor::shrink() {
  const auto step = [&] { return database_->shrink(); };
  for (bool has_more = true; has_more;) has_more = co_await worker_.run(step);
}

std::string Queries::only_own(std::string_view key_columns) const {
  return node_.empty()
             ? "1 = 1"
             : concat("(", key_columns,
                      ") IN (SELECT tenant, conversation FROM owners WHERE node = decode('",
                      to_hex(node_), "', 'hex'))");
}

// The row of the revision counter stays locked until the commit, so changes become visible in the
// order of their numbers.
Result<> Queries::note_change(Topic topic, std::string_view name) {
  if (node_.empty()) return {};
  return database_.query(
      "WITH counted AS (UPDATE cluster_facts SET revision = revision + 1 RETURNING revision) "
      "INSERT INTO changes SELECT revision, ?, ?, ?, carrel_now() FROM counted",
      {node_, int64_t{std::to_underlying(topic)}, name});
}

Task<Result<>> Queries::query(std::string sql, Parameters parameters, Database::OnRow on_row) {
  const auto job = [&] {
    std::vector<Database::Value> values;
    values.reserve(parameters.size());
    for (const auto& each : parameters)
      std::visit([&](const auto& value) { values.emplace_back(value); }, each);
    return database_.execute(sql, values, on_row);
  };
  co_return co_await worker_.run(job);
}

Task<Result<>> Queries::transaction(std::function<Result<>()> write,
                                    Database::Durability durability) {
  const auto job = [&] { return database_.transact(write, durability); };
  co_return co_await worker_.run(job);
}

Task<Result<>> Queries::write_shared(Topic topic, std::string name,
                                     std::function<Result<>()> write) {
  const auto note_and_write = [&]() -> Result<> {
    CARREL_CHECK(note_change(topic, name));
    return write();
  };
  co_return co_await transaction(note_and_write);
}

// Checks that this node owns a new conversation, and makes its claim permanent: a claim expires
// after a day if no conversation was stored for it. Later writes are guarded by the node's epoch.
Result<> Queries::confirm_owner(const ConversationKey& key) {
  if (node_.empty()) return {};
  bool is_ours = true;
  CARREL_CHECK(database_.query(
      "INSERT INTO owners AS old SELECT ?1, ?2, ?3, 0 WHERE NOT EXISTS (SELECT 1 FROM "
      "conversations WHERE tenant = ?1 AND id = ?2) ON CONFLICT (tenant, conversation) DO UPDATE "
      "SET next_look_ms = 0 RETURNING node",
      {key.tenant, key.id, node_}, [&](const Row& row) { is_ours = row.text(0) == node_; }));
  return is_ours ? Result<>() : node_unavailable("the conversation has moved to another node");
}

// A removed conversation keeps its node for a day, so that sessions on that node can report the
// loss if the conversation is created again.
Result<> Queries::release_owner(const ConversationKey& key) {
  if (node_.empty()) return {};
  return database_.query(
      "UPDATE owners SET next_look_ms = carrel_now() + 86400000 WHERE tenant = ? AND conversation "
      "= ?",
      {key.tenant, key.id});
}

}  // namespace carrel::db
