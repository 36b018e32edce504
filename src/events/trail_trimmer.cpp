#include "events/trail_trimmer.h"

#include "events/denial_events.h"
#include "lib/base/details.h"
#include "lib/base/text.h"

namespace carrel::db {
namespace {

// About what a row and its index entry take, beyond its details.
constexpr int64_t kBytesOfRow = 128;
// A trail is first measured once it has grown this much, so that quiet ones never are.
constexpr int64_t kGrowthBeforeMeasuring = int64_t{256} << 10U;
constexpr int64_t kTrimmedTrail = kLargestTrail / 4 * 3;

constexpr std::string_view kOutsideTurns =
    " FROM events WHERE tenant = ?1 AND conversation = ?2 AND turn IS NULL";
// ?3 is the `seq` of the oldest denial that is kept.
constexpr std::string_view kIsDetail =
    " AND type NOT IN ('created', 'widened', 'narrowed') AND (type <> 'denial' OR seq < ?3) AND "
    "(type <> "
    "'approval' OR json_extract(details, '$.status') <> 'approved')";

}  // namespace

Result<> TrailTrimmer::count(const ConversationKey& key, size_t details_size) {
  int64_t& room = room_.try_emplace(key, kGrowthBeforeMeasuring).first->second;
  room -= static_cast<int64_t>(details_size) + kBytesOfRow;
  if (room >= 0) return {};
  room = kGrowthBeforeMeasuring;
  CARREL_TRY(int64_t size, measure(key));
  if (size > kLargestTrail - kGrowthBeforeMeasuring) {
    const auto work = [&]() -> Result<> {
      CARREL_TRY(size, trim(key, size));
      return {};
    };
    CARREL_CHECK(database_.transact(work, Database::Durability::unsynced));
  }
  room = std::max(kLargestTrail - size, kGrowthBeforeMeasuring);
  return {};
}

Result<int64_t> TrailTrimmer::measure(const ConversationKey& key) {
  int64_t size = 0;
  CARREL_CHECK(database_.query(
      concat("SELECT CAST(coalesce(sum(length(details)), 0) AS BIGINT), count(*)", kOutsideTurns),
      {key.tenant, key.id},
      [&](const Row& row) { size = row.number(0) + (kBytesOfRow * row.number(1)); }));
  return size;
}

Result<int64_t> TrailTrimmer::trim(const ConversationKey& key, int64_t size) {
  int64_t oldest_denial = 0;
  CARREL_CHECK(database_.query(concat("SELECT seq", kOutsideTurns,
                                      " AND type = 'denial' ORDER BY seq DESC LIMIT 1 OFFSET ?3"),
                               {key.tenant, key.id, int64_t{kMostFoldedDenials - 1}},
                               [&](const Row& row) { oldest_denial = row.number(0); }));

  // A trail that was stored without a limit is brought within it over several calls.
  constexpr int64_t kMostRowsAtOnce = 40'000;
  AuditEvent last;
  uint64_t events = 0;
  uint64_t denials = 0;
  const auto take = [&](const Row& row) {
    if (size <= kTrimmedTrail) return;
    last = {row.number(0), row.number(1), row.text(2)};
    size -= row.number(3) + kBytesOfRow;
    events += last.type == "trimmed" ? parse_unsigned(row.text(4)).value_or(0) : 1;
    denials += last.type == "denial" ? 1 : parse_unsigned(row.text(5)).value_or(0);
  };
  CARREL_CHECK(database_.query(
      concat(
          "SELECT seq, time_ms, type, CAST(length(details) AS BIGINT), CASE WHEN type = 'trimmed' "
          "THEN "
          "json_extract(details, '$.events') END, CASE WHEN type IN ('trimmed', 'unlisted') THEN "
          "json_extract(details, '$.denials') END",
          kOutsideTurns, kIsDetail, " ORDER BY seq LIMIT ?4"),
      {key.tenant, key.id, oldest_denial, kMostRowsAtOnce}, take));
  if (events == 0) return size;
  CARREL_CHECK(database_.query(concat("DELETE", kOutsideTurns, kIsDetail, " AND seq <= ?4"),
                               {key.tenant, key.id, oldest_denial, last.seq}));
  CARREL_CHECK(database_.query("INSERT INTO events VALUES (?, ?, ?, ?, 'trimmed', ?, NULL)",
                               {key.tenant, key.id, last.seq, last.time_ms,
                                Details().add("events", events).add("denials", denials).json()}));
  return size;
}

}  // namespace carrel::db
