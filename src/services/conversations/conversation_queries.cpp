#include "services/conversations/conversation_queries.h"

#include "lib/base/text.h"
#include "services/conversations/booking_queries.h"

namespace carrel::db {
namespace {

constexpr std::string_view kColumns =
    "tenant, id, environment, provider, image, image_digest, stale_digest, disk, discarded_disk, "
    "generation, created_ms, last_active_ms, sleep_after_ms, reset_after_ms, awake, bundles";

// One line for each bundle: its name, its digest or "-", and the reason, which is printable.
std::string bundles_column(const std::vector<BundleRecord>& records) {
  std::string text;
  for (const BundleRecord& each : records)
    text += concat(each.name, " ", each.digest.empty() ? "-" : each.digest, " ", each.reason, "\n");
  return text;
}

std::vector<BundleRecord> bundles_from(std::string_view column) {
  std::vector<BundleRecord> records;
  for (const std::string_view line : split(column, '\n')) {
    const auto words = split(line, ' ');
    records.push_back({std::string(words.at(0)), std::string(words.at(1) == "-" ? "" : words[1]),
                       std::string(line.substr(words[0].size() + words[1].size() + 2))});
  }
  return records;
}

Result<std::vector<Conversation>> select_conversations(
    Database& database, std::string_view clause, std::initializer_list<Database::Value> values) {
  std::vector<Conversation> found;
  CARREL_CHECK(database.query(
      concat("SELECT ", kColumns, " FROM conversations ", clause), values, [&](const Row& row) {
        found.push_back({.tenant = row.text(0),
                         .id = row.text(1),
                         .environment = row.text(2),
                         .provider = row.text(3),
                         .image = row.text(4),
                         .image_digest = row.text(5),
                         .stale_digest = row.text(6),
                         .disk = row.text(7),
                         .discarded_disk = row.text(8),
                         .generation = row.number(9),
                         .created_ms = row.number(10),
                         .last_active_ms = row.number(11),
                         .lifetime = {std::chrono::milliseconds(row.number(12)),
                                      std::chrono::milliseconds(row.number(13))},
                         .awake = row.number(14) != 0,
                         .bundles = bundles_from(row.text(15))});
      }));
  return found;
}

Result<> read_notices(Database& database, Conversation& conversation) {
  return database.query(
      "SELECT id, reason, audience, text, generation FROM notices "
      "WHERE tenant = ? AND conversation = ? ORDER BY position",
      {conversation.tenant, conversation.id}, [&](const Row& row) {
        conversation.notices.push_back({row.text(0), static_cast<Reason>(row.number(1)),
                                        static_cast<Audience>(row.number(2)), row.text(3),
                                        row.number(4)});
      });
}

Result<> write_notices(Database& database, const Conversation& conversation) {
  CARREL_CHECK(database.query("DELETE FROM notices WHERE tenant = ? AND conversation = ?",
                              {conversation.tenant, conversation.id}));
  int64_t position = 0;
  for (const Notice& notice : conversation.notices) {
    CARREL_CHECK(
        database.query("INSERT INTO notices VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                       {conversation.tenant, conversation.id, position++, notice.id,
                        static_cast<int64_t>(notice.reason), static_cast<int64_t>(notice.audience),
                        notice.text, notice.generation}));
  }
  return {};
}

Result<> read_additions(Database& database, Conversation& conversation) {
  return database.query(
      "SELECT kind, target, source, mode FROM additions WHERE tenant = ? AND conversation = ? "
      "ORDER BY position",
      {conversation.tenant, conversation.id}, [&](const Row& row) {
        conversation.additions.push_back({static_cast<Addition::Kind>(row.number(0)), row.text(1),
                                          row.text(2), static_cast<MountMode>(row.number(3))});
      });
}

Result<> write_additions(Database& database, const Conversation& conversation) {
  CARREL_CHECK(database.query("DELETE FROM additions WHERE tenant = ? AND conversation = ?",
                              {conversation.tenant, conversation.id}));
  int64_t position = 0;
  for (const Addition& each : conversation.additions) {
    CARREL_CHECK(database.query(
        "INSERT INTO additions VALUES (?, ?, ?, ?, ?, ?, ?)",
        {conversation.tenant, conversation.id, position++, static_cast<int64_t>(each.kind),
         each.target, each.source, static_cast<int64_t>(each.mode)}));
  }
  return {};
}

}  // namespace

Result<std::optional<Conversation>> read_conversation(Database& database,
                                                      const ConversationKey& key) {
  CARREL_TRY(auto found,
             select_conversations(database, "WHERE tenant = ? AND id = ?", {key.tenant, key.id}));
  if (found.empty()) return std::nullopt;
  CARREL_CHECK(read_notices(database, found.front()));
  CARREL_CHECK(read_additions(database, found.front()));
  return std::move(found.front());
}

Task<Result<std::optional<Conversation>>> ConversationQueries::find_conversation(
    ConversationKey key) {
  const auto job = [&] { return read_conversation(database_, key); };
  co_return co_await worker_.run(job);
}

Task<Result<std::vector<Conversation>>> ConversationQueries::all_conversations() {
  const auto job = [&] {
    return select_conversations(database_, "WHERE " + only_own("tenant, id"), {});
  };
  co_return co_await worker_.run(job);
}

Task<Result<std::vector<Conversation>>> ConversationQueries::list_conversations(
    ConversationKey after, int64_t limit, bool in_all_tenants) {
  const auto job = [&] {
    return select_conversations(database_,
                                in_all_tenants
                                    ? "WHERE (tenant, id) > (?, ?) ORDER BY tenant, id LIMIT ?"
                                    : "WHERE tenant = ? AND id > ? ORDER BY id LIMIT ?",
                                {after.tenant, after.id, limit});
  };
  co_return co_await worker_.run(job);
}

Result<> write_conversation(Database& database, const Conversation& conversation) {
  const Conversation& c = conversation;
  CARREL_CHECK(database.query(
      concat("INSERT INTO conversations (", kColumns,
             ") VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16) "
             "ON CONFLICT (tenant, id) DO UPDATE SET image = ?5, image_digest = ?6, stale_digest "
             "= ?7, disk = ?8, discarded_disk = ?9, generation = ?10, last_active_ms = ?12, "
             "sleep_after_ms = ?13, reset_after_ms = ?14, awake = ?15, bundles = ?16"),
      {c.tenant, c.id, c.environment, c.provider, c.image, c.image_digest, c.stale_digest, c.disk,
       c.discarded_disk, c.generation, c.created_ms, c.last_active_ms,
       c.lifetime.sleep_after.count(), c.lifetime.reset_after.count(), int64_t{c.awake},
       bundles_column(c.bundles)}));
  CARREL_CHECK(write_notices(database, c));
  CARREL_CHECK(write_additions(database, c));
  CARREL_CHECK(write_booking(database, c));
  return {};
}

Task<Result<>> ConversationQueries::save(Conversation conversation,
                                         std::optional<NewRevision> revision) {
  const auto write = [&]() -> Result<> {
    CARREL_CHECK(confirm_owner(conversation.key()));
    CARREL_CHECK(write_conversation(database_, conversation));
    return revision ? EnvironmentQueries(executor_).add_revision(*revision) : Result<>();
  };
  co_return co_await transaction(write);
}

Task<Result<>> ConversationQueries::drop_notices(Conversation remaining) {
  const auto write = [&] { return write_notices(database_, remaining); };
  co_return co_await transaction(write, Database::Durability::unsynced);
}

void ConversationQueries::drop_notices_soon(Conversation remaining) {
  worker_.post([this, remaining = std::move(remaining)] {
    std::ignore = write_unsynced([&] { return write_notices(database_, remaining); });
  });
}

Task<Result<>> ConversationQueries::delete_conversation(ConversationKey key) {
  const auto write = [&]() -> Result<> {
    CARREL_CHECK(release_owner(key));
    return database_.query("DELETE FROM conversations WHERE tenant = ? AND id = ?",
                           {key.tenant, key.id});
  };
  co_return co_await transaction(write);
}

Task<Result<std::vector<ConversationQueries::OwnedDisk>>> ConversationQueries::copy_database(
    std::string file) {
  const auto job = [&]() -> Result<std::vector<OwnedDisk>> {
    CARREL_CHECK(database_.query("VACUUM INTO ?", {file}));
    std::vector<OwnedDisk> disks;
    CARREL_CHECK(database_.query(
        "SELECT tenant, id, disk FROM conversations WHERE disk <> '' UNION SELECT tenant, "
        "conversation, disk FROM snapshots",
        {}, [&](const Row& row) { disks.push_back({{row.text(0), row.text(1)}, row.text(2)}); }));
    return disks;
  };
  co_return co_await worker_.run(job);
}

Task<Result<std::set<std::string>>> ConversationQueries::disks_in_use() {
  const auto job = [&]() -> Result<std::set<std::string>> {
    std::set<std::string> disks;
    CARREL_CHECK(database_.query(
        concat("SELECT disk FROM conversations WHERE ", only_own("tenant, id"),
               " UNION SELECT discarded_disk FROM conversations WHERE ", only_own("tenant, id"),
               " UNION SELECT disk FROM snapshots WHERE ", only_own("tenant, conversation"),
               " UNION SELECT subject FROM chores WHERE node = ?"),
        {node_}, [&](const Row& row) { disks.insert(row.text(0)); }));
    return disks;
  };
  co_return co_await worker_.run(job);
}

Task<Result<std::map<std::string, uint64_t>>> ConversationQueries::count_by_tenant() {
  const auto job = [&]() -> Result<std::map<std::string, uint64_t>> {
    std::map<std::string, uint64_t> counts;
    CARREL_CHECK(database_.query(
        concat("SELECT tenant, COUNT(*) FROM conversations WHERE ", only_own("tenant, id"),
               " GROUP BY tenant UNION ALL SELECT tenant, COUNT(*) FROM snapshots WHERE ",
               only_own("tenant, conversation"), " GROUP BY tenant"),
        {}, [&](const Row& row) { counts[row.text(0)] += static_cast<uint64_t>(row.number(1)); }));
    return counts;
  };
  co_return co_await worker_.run(job);
}

Task<Result<std::optional<AuditEvent>>> ConversationQueries::last_prompt(ConversationKey key) {
  return select_one(
      "SELECT seq, time_ms, type, details FROM events WHERE tenant = ? AND conversation = ? AND "
      "type IN ('turn', 'prompt') ORDER BY seq DESC LIMIT 1",
      {key.tenant, key.id}, [](const Row& row) {
        return AuditEvent{row.number(0), row.number(1), row.text(2), row.text(3)};
      });
}

Task<Result<std::vector<Snapshot>>> ConversationQueries::list_snapshots(ConversationKey key) {
  return select_all(
      "SELECT name, disk, image, image_digest, generation, created_ms FROM snapshots "
      "WHERE tenant = ? AND conversation = ? ORDER BY created_ms, name",
      {key.tenant, key.id}, [](const Row& row) {
        return Snapshot{row.text(0), row.text(1),   row.text(2),
                        row.text(3), row.number(4), row.number(5)};
      });
}

Task<Result<>> ConversationQueries::add_snapshot(ConversationKey key, Snapshot snapshot) {
  return query("INSERT INTO snapshots VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
               {key.tenant, key.id, snapshot.name, snapshot.disk, snapshot.image,
                snapshot.image_digest, snapshot.generation, snapshot.created_ms});
}

Task<Result<>> ConversationQueries::delete_snapshot(ConversationKey key, std::string name) {
  return query("DELETE FROM snapshots WHERE tenant = ? AND conversation = ? AND name = ?",
               {key.tenant, key.id, name});
}

}  // namespace carrel::db
