#pragma once

#include <map>
#include "db/executor.h"

namespace carrel::db {

struct StoredBooking {
  std::string tenant;
  std::string environment;
  // The booking's secret fields are still sealed.
  Booking booking;
};

// Call this inside the transaction that stores the conversation's row.
Result<> write_booking(Database& database, const Conversation& conversation);

// `condition` is SQL about the bookings table, aliased `b`. Its one parameter is bound to `value`.
Result<std::map<std::string, StoredBooking>> read_bookings(Database& database,
                                                           std::string_view condition,
                                                           std::string_view value);

class BookingQueries : public Queries {
 public:
  using Queries::Queries;

  // The bookings of this node's conversations, by conversation id.
  Task<Result<std::map<std::string, StoredBooking>>> load_bookings();
  // The bookings of every node. An empty tenant means all tenants.
  Task<Result<std::map<std::string, StoredBooking>>> load_shared_bookings(std::string tenant);
  Task<Result<std::map<std::string, StoredBooking>>> find_booking(std::string id);
  Task<Result<>> replace_sealed(std::string id, std::string sealed);
};

}  // namespace carrel::db
