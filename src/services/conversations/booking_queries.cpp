#include "services/conversations/booking_queries.h"

namespace carrel::db {
namespace {

// The numbers are stored.
enum class BookingList : uint8_t { metadata, shut, spared, holders };

}  // namespace

Result<> write_booking(Database& database, const Conversation& conversation) {
  if (!conversation.booking) return {};
  const Booking& b = *conversation.booking;
  const std::string& id = conversation.id;
  CARREL_CHECK(database.query("DELETE FROM bookings WHERE conversation = ?", {id}));
  CARREL_CHECK(database.query(
      "INSERT INTO bookings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {conversation.tenant, id, static_cast<int64_t>(b.state), static_cast<int64_t>(b.at_end),
       int64_t{b.resumes_on_use}, b.started_ms, b.end_ms, b.term_ms, b.template_name, b.image,
       b.source, int64_t{b.has_public_ports}, b.host_mask, b.request_key, b.request_hash,
       b.untold_loss, b.sealed}));
  int64_t position = 0;
  const auto add = [&](BookingList list, std::string_view name, std::string_view value = {}) {
    return database.query("INSERT INTO booking_parts VALUES (?, ?, ?, ?, ?)",
                          {id, position++, static_cast<int64_t>(list), name, value});
  };
  for (const auto& [name, value] : b.metadata)
    CARREL_CHECK(add(BookingList::metadata, name, value));
  for (const std::string& each : b.narrowing.shut) CARREL_CHECK(add(BookingList::shut, each));
  for (const std::string& each : b.narrowing.spared) CARREL_CHECK(add(BookingList::spared, each));
  for (const auto& [token, loss] : b.holders) CARREL_CHECK(add(BookingList::holders, token, loss));
  return {};
}

Result<std::map<std::string, StoredBooking>> read_bookings(Database& database,
                                                           std::string_view condition,
                                                           std::string_view value) {
  std::map<std::string, StoredBooking> all;
  const auto take_booking = [&](const Row& row) {
    all[row.text(1)] = {.tenant = row.text(0),
                        .environment = row.text(17),
                        .booking = {.state = static_cast<Booking::State>(row.number(2)),
                                    .at_end = static_cast<Booking::AtEnd>(row.number(3)),
                                    .resumes_on_use = row.number(4) != 0,
                                    .started_ms = row.number(5),
                                    .end_ms = row.number(6),
                                    .term_ms = row.number(7),
                                    .template_name = row.text(8),
                                    .image = row.text(9),
                                    .source = row.text(10),
                                    .has_public_ports = row.number(11) != 0,
                                    .host_mask = row.text(12),
                                    .untold_loss = row.text(15),
                                    .request_key = row.text(13),
                                    .request_hash = row.text(14),
                                    .sealed = row.text(16)}};
  };
  const auto take_part = [&](const Row& row) {
    // Another node may have stored this booking between the two queries.
    if (!all.contains(row.text(0))) return;
    Booking& booking = all.at(row.text(0)).booking;
    const auto list = static_cast<BookingList>(row.number(1));
    if (list == BookingList::metadata) booking.metadata.push_back({row.text(2), row.text(3)});
    if (list == BookingList::shut) booking.narrowing.shut.push_back(row.text(2));
    if (list == BookingList::spared) booking.narrowing.spared.push_back(row.text(2));
    if (list == BookingList::holders) booking.holders.push_back({row.text(2), row.text(3)});
  };
  CARREL_CHECK(database.query(
      concat("SELECT b.tenant, conversation, state, at_end, resumes_on_use, started_ms, end_ms, "
             "term_ms, template, b.image, source, public_ports, host_mask, request_key, "
             "request_hash, untold_loss, sealed, environment FROM bookings b JOIN conversations c "
             "ON c.tenant = b.tenant AND c.id = b.conversation WHERE ",
             condition),
      {value}, take_booking));
  if (all.empty()) return all;
  CARREL_CHECK(database.query(concat("SELECT b.conversation, list, name, value FROM booking_parts "
                                     "p JOIN bookings b ON b.conversation = p.conversation WHERE ",
                                     condition, " ORDER BY b.conversation, position"),
                              {value}, take_part));
  return all;
}

Task<Result<>> BookingQueries::replace_sealed(std::string id, std::string sealed) {
  const auto write = [&] {
    return database_.query("UPDATE bookings SET sealed = ? WHERE conversation = ?", {sealed, id});
  };
  co_return co_await transaction(write, Database::Durability::unsynced);
}

Task<Result<std::map<std::string, StoredBooking>>> BookingQueries::load_bookings() {
  const auto job = [&] {
    return read_bookings(database_, "?1 = '' AND " + only_own("b.tenant, b.conversation"), "");
  };
  co_return co_await worker_.run(job);
}

Task<Result<std::map<std::string, StoredBooking>>> BookingQueries::load_shared_bookings(
    std::string tenant) {
  const auto job = [&] {
    return read_bookings(database_, tenant.empty() ? "?1 = ''" : "b.tenant = ?1", tenant);
  };
  co_return co_await worker_.run(job);
}

Task<Result<std::map<std::string, StoredBooking>>> BookingQueries::find_booking(std::string id) {
  const auto job = [&] { return read_bookings(database_, "b.conversation = ?1", id); };
  co_return co_await worker_.run(job);
}

}  // namespace carrel::db
