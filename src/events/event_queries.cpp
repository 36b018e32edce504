#include "events/event_queries.h"

#include "events/denial_events.h"
#include "lib/async/log.h"

namespace carrel::db {
namespace {

constexpr int64_t kOutcomesKeptMs = 24LL * 3600 * 1000;

bool is_outcome(const NewEvent& event) { return event.event.type == "outcome"; }

// A turn that pauses has several outcomes, and the last one counts.
Result<> save_outcome(Database& database, const NewEvent& outcome) {
  const json::value details = parse_json(outcome.event.details, "").value_or(json::value());
  const std::string status = text_at(details.if_object(), "status");
  return database.query(
      "INSERT INTO turn_outcomes VALUES (?1, ?2, ?3) ON CONFLICT (turn) DO UPDATE SET time_ms = "
      "?2, status = ?3",
      {outcome.turn, outcome.event.time_ms, status});
}

Result<> delete_old_outcomes(Database& database) {
  return database.query("DELETE FROM turn_outcomes WHERE time_ms < ?",
                        {unix_milliseconds() - kOutcomesKeptMs});
}

}  // namespace

// Selects from the conversation's row, so that an event of a removed conversation is dropped.
Result<> EventQueries::insert_event(const NewEvent& event) {
  return database_.query(
      "INSERT INTO events SELECT tenant, id, 1 + coalesce((SELECT max(seq) FROM events WHERE "
      "tenant = ?1 AND conversation = ?2), 0), ?3, ?4, ?5, nullif(?6, '') FROM conversations WHERE "
      "tenant = ?1 AND id = ?2",
      {event.conversation.tenant, event.conversation.id, event.event.time_ms, event.event.type,
       event.event.details, event.turn});
}

void EventQueries::append_events(std::vector<NewEvent> events) {
  worker_.post([this, events = std::move(events)] {
    const auto write = [&]() -> Result<> {
      for (const NewEvent& each : events) {
        CARREL_CHECK(insert_event(each));
        if (is_outcome(each)) CARREL_CHECK(save_outcome(database_, each));
      }
      return {};
    };
    // Waiting for the disk here would make every wake wait behind it.
    const Result<> written = write_unsynced(write);
    if (!written) log_error(concat("lost ", events.size(), " events: ", written.error().message));
    for (const NewEvent& each : events) {
      if (!written || !each.turn.empty()) continue;
      const Result<> trimmed = trimmer_.count(each.conversation, each.event.details.size());
      if (!trimmed) log_error("could not trim an audit trail: " + trimmed.error().message);
    }
    if (!written || std::ranges::none_of(events, is_outcome)) return;
    // This has its own transaction, so that a clash with another node's deletion loses no events.
    const Result<> deleted = write_unsynced([&] { return delete_old_outcomes(database_); });
    if (!deleted) log_error("could not delete old outcomes: " + deleted.error().message);
  });
}

Task<Result<>> EventQueries::delete_most_events(ConversationKey key) {
  constexpr int64_t kEventsAtOnce = 500;
  const auto step = [&]() -> Result<bool> {
    trimmer_.forget(key);
    int64_t last = 0;
    CARREL_CHECK(database_.query(
        "SELECT seq FROM events WHERE tenant = ? AND conversation = ? ORDER BY seq LIMIT 1 OFFSET "
        "?",
        {key.tenant, key.id, kEventsAtOnce}, [&](const Row& row) { last = row.number(0); }));
    if (last == 0) return false;
    database_.make_room();
    CARREL_CHECK(write_unsynced([&] {
      return database_.query("DELETE FROM events WHERE tenant = ? AND conversation = ? AND seq < ?",
                             {key.tenant, key.id, last});
    }));
    return true;
  };
  for (bool has_more = true; has_more;) {
    CARREL_CO_TRY(has_more, co_await worker_.run(step));
  }
  co_return Result<>();
}

Task<Result<Denials>> EventQueries::list_denials(ConversationKey key) {
  const auto job = [&]() -> Result<Denials> {
    Denials denials;
    int64_t read = 0;
    const auto take = [&](const Row& row) {
      read += row.text(0) == "denial" ? 1 : 0;
      const Result<json::value> details = parse_json(row.text(1), "");
      if (details && details->is_object())
        fold_denial_event(denials, row.text(0), details->get_object());
    };
    CARREL_CHECK(database_.query(
        "SELECT type, details FROM (SELECT * FROM events WHERE tenant = ? AND conversation = ? AND "
        "(type IN ('denial', 'widened', 'narrowed') OR (type = 'approval' AND "
        "json_extract(details, '$.kind') "
        "= 'tool' AND json_extract(details, '$.status') = 'approved')) ORDER BY seq DESC LIMIT ?) "
        "AS newest ORDER BY seq",
        {key.tenant, key.id, int64_t{kMostFoldedDenials}}, take));
    // Count the denials that exceeded one call's limit, and those too old to have been read above.
    CARREL_CHECK(database_.query(
        "SELECT json_extract(details, '$.denials') FROM events WHERE tenant = ? AND conversation = "
        "? AND type IN ('unlisted', 'trimmed')",
        {key.tenant, key.id},
        [&](const Row& row) { denials.unlisted += parse_unsigned(row.text(0)).value_or(0); }));
    CARREL_CHECK(database_.query(
        "SELECT count(*) FROM events WHERE tenant = ? AND conversation = ? AND type = 'denial'",
        {key.tenant, key.id}, [&](const Row& row) { denials.unlisted += row.number(0) - read; }));
    return denials;
  };
  co_return co_await worker_.run(job);
}

Task<Result<std::vector<AuditEvent>>> EventQueries::list_events(ConversationKey key,
                                                                EventRange range) {
  return select_all(
      concat("SELECT seq, time_ms, type, details FROM events WHERE tenant = ? AND conversation = "
             "? AND seq ",
             range.is_backwards ? "< ? ORDER BY seq DESC" : "> ? ORDER BY seq", " LIMIT ?"),
      {key.tenant, key.id, range.is_backwards && range.beyond == 0 ? INT64_MAX : range.beyond,
       range.limit},
      [](const Row& row) {
        return AuditEvent{row.number(0), row.number(1), row.text(2), row.text(3)};
      });
}

Task<Result<std::vector<OutcomeCount>>> EventQueries::count_outcomes() {
  return select_all(
      "SELECT time_ms / 3600000 * 3600000, status, count(*) FROM turn_outcomes WHERE time_ms >= ? "
      "GROUP BY 1, 2 ORDER BY 1, 2",
      {unix_milliseconds() - kOutcomesKeptMs},
      [](const Row& row) { return OutcomeCount{row.number(0), row.text(1), row.number(2)}; });
}

}  // namespace carrel::db
