#include "egress/connection_queries.h"

#include "lib/async/log.h"

namespace carrel::db {
namespace {

constexpr int64_t kMostTargets = 4096;

}  // namespace

// Selects from the conversation's row, so that the counts of a removed conversation are dropped.
Result<> ConnectionQueries::add_count(const ConversationKey& key, const ConnectionCount& count,
                                      bool has_room) {
  if (!has_room)
    CARREL_CHECK(database_.query(
        "SELECT 1 FROM connections WHERE tenant = ? AND conversation = ? AND target = ?",
        {key.tenant, key.id, count.target}, [&](const Row& /*row*/) { has_room = true; }));
  const std::string target = has_room ? count.target : "*";
  const std::string entry = has_room ? count.entry : "*";
  return database_.query(
      "INSERT INTO connections SELECT tenant, id, ?3, ?4, ?5, ?6, ?7, ?8, ?9 FROM conversations "
      "WHERE tenant = ?1 AND id = ?2 "
      "ON CONFLICT (tenant, conversation, target) DO UPDATE SET entry = excluded.entry, made = "
      "connections.made + excluded.made, "
      "failed = connections.failed + excluded.failed, sent_bytes = connections.sent_bytes + "
      "excluded.sent_bytes, "
      "received_bytes = connections.received_bytes + excluded.received_bytes, last_ms = "
      "excluded.last_ms",
      {key.tenant, key.id, target, entry, count.connections, count.failed, count.sent_bytes,
       count.received_bytes, count.last_ms});
}

void ConnectionQueries::add_counts(ConversationKey key, std::vector<ConnectionCount> counts) {
  worker_.post([this, key = std::move(key), counts = std::move(counts)] {
    const Result<> written = write_unsynced([&]() -> Result<> {
      int64_t targets = 0;
      CARREL_CHECK(
          database_.query("SELECT count(*) FROM connections WHERE tenant = ? AND conversation = ?",
                          {key.tenant, key.id}, [&](const Row& row) { targets = row.number(0); }));
      for (const ConnectionCount& each : counts)
        CARREL_CHECK(add_count(key, each, targets < kMostTargets));
      return {};
    });
    if (!written) log_error("lost the counts of some connections: " + written.error().message);
  });
}

Task<Result<std::vector<ConnectionCount>>> ConnectionQueries::list_counts(ConversationKey key) {
  return select_all(
      "SELECT target, entry, made, failed, sent_bytes, received_bytes, last_ms FROM connections "
      "WHERE tenant = ? AND conversation = ? ORDER BY target",
      {key.tenant, key.id}, [](const Row& row) {
        return ConnectionCount{row.text(0),   row.text(1),   row.number(2), row.number(3),
                               row.number(4), row.number(5), row.number(6)};
      });
}

}  // namespace carrel::db
