#include "store/store.h"

#include "base/text.h"
#include "store/migrations.h"

namespace carrel::store {
namespace {

// The local socket is the only door, and it is this tenant's.
constexpr std::string_view kTenant = "default";

constexpr std::string_view kSelectConversations =
    "SELECT id, environment, provider, image, disk, generation, created_ms, discarded_disk, "
    "last_active_ms, awake, sleep_after_ms, reset_after_ms FROM conversations ";

Conversation conversation_from(const Row& row) {
  return {.id = row.text(0),
          .environment = row.text(1),
          .provider = row.text(2),
          .image = row.text(3),
          .disk = row.text(4),
          .discarded_disk = row.text(7),
          .generation = row.number(5),
          .created_ms = row.number(6),
          .last_active_ms = row.number(8),
          .lifetime = {std::chrono::milliseconds(row.number(10)),
                       std::chrono::milliseconds(row.number(11))},
          .awake = row.number(9) != 0};
}

Result<> read_notices(Sqlite& database, Conversation& conversation) {
  return database.query(
      "SELECT id, reason, audience, text, generation FROM notices "
      "WHERE tenant = ? AND conversation = ? ORDER BY position",
      {kTenant, conversation.id}, [&](const Row& row) {
        conversation.notices.push_back({row.text(0), static_cast<Loss>(row.number(1)),
                                        static_cast<Audience>(row.number(2)), row.text(3),
                                        row.number(4)});
      });
}

Result<> write_notices(Sqlite& database, const Conversation& conversation) {
  CARREL_CHECK(database.query("DELETE FROM notices WHERE tenant = ? AND conversation = ?",
                              {kTenant, conversation.id}));
  int64_t position = 0;
  for (const Notice& notice : conversation.notices) {
    CARREL_CHECK(database.query(
        "INSERT INTO notices VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        {kTenant, conversation.id, position++, notice.id, static_cast<int64_t>(notice.reason),
         static_cast<int64_t>(notice.audience), notice.text, notice.generation}));
  }
  return {};
}

}  // namespace

Result<Sqlite> Store::open_database(const std::string& path) {
  CARREL_TRY(Sqlite database, Sqlite::open(path));
  CARREL_CHECK(database.script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"));
  CARREL_CHECK(migrate(database, migrations()));
  return database;
}

Task<Result<std::optional<Conversation>>> Store::find_conversation(std::string id) {
  const auto job = [&]() -> Result<std::optional<Conversation>> {
    std::optional<Conversation> found;
    CARREL_CHECK(database_.query(concat(kSelectConversations, "WHERE tenant = ? AND id = ?"),
                                 {kTenant, id},
                                 [&](const Row& row) { found = conversation_from(row); }));
    if (found) CARREL_CHECK(read_notices(database_, *found));
    return found;
  };
  co_return co_await worker_.run(job);
}

Task<Result<std::vector<Conversation>>> Store::list_conversations() {
  const auto job = [&]() -> Result<std::vector<Conversation>> {
    std::vector<Conversation> all;
    CARREL_CHECK(database_.query(concat(kSelectConversations, "WHERE tenant = ? ORDER BY id"),
                                 {kTenant},
                                 [&](const Row& row) { all.push_back(conversation_from(row)); }));
    return all;
  };
  co_return co_await worker_.run(job);
}

Task<Result<>> Store::delete_conversation(std::string id) {
  const auto job = [&] {
    return database_.query("DELETE FROM conversations WHERE tenant = ? AND id = ?", {kTenant, id});
  };
  co_return co_await worker_.run(job);
}

Result<std::optional<EnvironmentFile>> Store::newest_revision(const std::string& name) {
  std::optional<EnvironmentFile> found;
  CARREL_CHECK(database_.query(
      "SELECT path, source FROM environment_revisions WHERE name = ? ORDER BY revision DESC LIMIT "
      "1",
      {name}, [&](const Row& row) { found = {.path = row.text(0), .text = row.text(1)}; }));
  return found;
}

Task<Result<std::optional<EnvironmentFile>>> Store::find_environment(std::string name) {
  const auto job = [&] { return newest_revision(name); };
  co_return co_await worker_.run(job);
}

Task<Result<>> Store::save(Conversation conversation, std::optional<NewRevision> revision) {
  const auto write = [&]() -> Result<> {
    const Conversation& c = conversation;
    CARREL_CHECK(database_.query(
        "INSERT INTO conversations VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) "
        "ON CONFLICT (tenant, id) DO UPDATE SET "
        "disk = ?6, generation = ?7, discarded_disk = ?9, last_active_ms = ?10, awake = ?11, "
        "sleep_after_ms = ?12, reset_after_ms = ?13",
        {kTenant, c.id, c.environment, c.provider, c.image, c.disk, c.generation, c.created_ms,
         c.discarded_disk, c.last_active_ms, int64_t{c.awake}, c.lifetime.sleep_after.count(),
         c.lifetime.reset_after.count()}));
    CARREL_CHECK(write_notices(database_, c));
    if (!revision) return {};
    CARREL_TRY(const auto newest, newest_revision(revision->name));
    if (newest == revision->file) return {};
    return database_.query(
        "INSERT INTO environment_revisions SELECT ?1, coalesce(max(revision), 0) + 1, ?2, ?3, ?4 "
        "FROM environment_revisions WHERE name = ?1",
        {revision->name, revision->file.path, revision->file.text, unix_milliseconds()});
  };
  const auto job = [&] { return database_.transaction(write); };
  co_return co_await worker_.run(job);
}

}  // namespace carrel::store
