#include "services/turns/turn_queries.h"

#include "lib/base/text.h"

namespace carrel::db {

namespace {

constexpr std::string_view kTurnColumns =
    "SELECT id, harness, state, created_ms, heartbeat_ms FROM turns WHERE tenant = ?1 AND "
    "conversation = ?2 ";

StoredTurn turn_from(const ConversationKey& key, const Row& row) {
  return {key,           row.text(0),  row.text(1), static_cast<StoredTurn::State>(row.number(2)),
          row.number(3), row.number(4)};
}

Result<> write_turn(Database& database, const StoredTurn& turn) {
  // Selects from the conversation's row, so that a turn of a removed conversation is dropped.
  return database.query(
      "INSERT INTO turns SELECT tenant, id, ?3, 1 + coalesce((SELECT max(number) FROM turns WHERE "
      "tenant = ?1 AND conversation = ?2), 0), ?4, ?5, ?6, ?7 "
      "FROM conversations WHERE tenant = ?1 AND id = ?2  "
      "ON CONFLICT (tenant, conversation, id) DO UPDATE SET harness = ?4, state = ?5, heartbeat_ms "
      "= ?7",
      {turn.conversation.tenant, turn.conversation.id, turn.id, turn.harness,
       int64_t{std::to_underlying(turn.state)}, turn.created_ms, turn.heartbeat_ms});
}

}  // namespace

Task<Result<>> TurnQueries::save_turn(StoredTurn turn, std::optional<Activation> activation) {
  const auto write = [&]() -> Result<> {
    CARREL_CHECK(write_turn(database_, turn));
    if (!activation) return {};
    return database_.query(
        "INSERT INTO activations VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (tenant, conversation, "
        "id) DO UPDATE SET turn = ?4, after_seq = ?5",
        {turn.conversation.tenant, turn.conversation.id, activation->id, activation->turn,
         activation->after});
  };
  co_return co_await transaction(write);
}

void TurnQueries::record_heartbeat(StoredTurn turn) {
  worker_.post([this, turn = std::move(turn)] {
    std::ignore = write_unsynced([&] {
      return database_.query(
          "UPDATE turns SET heartbeat_ms = ? WHERE tenant = ? AND conversation = ? AND id = ?",
          {turn.heartbeat_ms, turn.conversation.tenant, turn.conversation.id, turn.id});
    });
  });
}

Task<Result<std::optional<StoredTurn>>> TurnQueries::find_turn(ConversationKey key,
                                                               std::string id) {
  return select_one(concat(kTurnColumns, "AND id = ?3"), {key.tenant, key.id, id},
                    [key](const Row& row) { return turn_from(key, row); });
}

Task<Result<std::vector<StoredTurn>>> TurnQueries::list_turns(ConversationKey key, int64_t limit) {
  return select_all(concat(kTurnColumns, "ORDER BY number DESC LIMIT ?3"),
                    {key.tenant, key.id, limit},
                    [key](const Row& row) { return turn_from(key, row); });
}

Task<Result<std::vector<StoredTurn>>> TurnQueries::open_turns() {
  return select_all(
      "SELECT id, harness, state, created_ms, heartbeat_ms, tenant, conversation FROM turns "
      "WHERE state = 0 AND " +
          only_own("tenant, conversation"),
      {}, [](const Row& row) { return turn_from({row.text(5), row.text(6)}, row); });
}

Task<Result<std::optional<Activation>>> TurnQueries::find_activation(ConversationKey key,
                                                                     std::string id) {
  return select_one(
      "SELECT turn, after_seq FROM activations WHERE tenant = ? AND conversation = ? AND id = ?",
      {key.tenant, key.id, id},
      [id](const Row& row) { return Activation{id, row.text(0), row.number(1)}; });
}

Task<Result<std::optional<AuditEvent>>> TurnQueries::last_turn_event(ConversationKey key,
                                                                     std::string turn) {
  constexpr std::string_view kOfTurn =
      " FROM events WHERE tenant = ?1 AND conversation = ?2 AND turn = ?3";
  return select_one(concat("SELECT (SELECT count(*)", kOfTurn, "), time_ms, type, details", kOfTurn,
                           " ORDER BY seq DESC LIMIT 1"),
                    {key.tenant, key.id, turn}, [](const Row& row) {
                      return AuditEvent{row.number(0), row.number(1), row.text(2), row.text(3)};
                    });
}

Task<Result<std::optional<int64_t>>> TurnQueries::measure_turn(ConversationKey key,
                                                               std::string turn,
                                                               int64_t most_events) {
  return select_one(
      "SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM (SELECT length(details) AS size FROM "
      "events "
      "WHERE tenant = ? AND conversation = ? AND turn = ? ORDER BY seq DESC LIMIT ?) AS sizes",
      {key.tenant, key.id, turn, most_events}, [](const Row& row) { return row.number(0); });
}

Task<Result<std::vector<AuditEvent>>> TurnQueries::list_turn_events(ConversationKey key,
                                                                    std::string turn) {
  const auto job = [&]() -> Result<std::vector<AuditEvent>> {
    std::vector<AuditEvent> found;
    CARREL_CHECK(database_.query(
        "SELECT time_ms, type, details FROM events WHERE tenant = ? AND conversation = ? AND turn "
        "= ? ORDER BY seq",
        {key.tenant, key.id, turn}, [&](const Row& row) {
          found.push_back({std::ssize(found) + 1, row.number(0), row.text(1), row.text(2)});
        }));
    return found;
  };
  co_return co_await worker_.run(job);
}

}  // namespace carrel::db
