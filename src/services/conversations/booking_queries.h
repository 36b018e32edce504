#pragma once

#include <map>
#include "db/executor.h"

namespace carrel::db {

struct StoredBooking {
  std::string tenant;
  std::string environment;
  // Still sealed.
  Booking booking;
};

// Within the transaction that stores the conversation's row.
Result<> write_booking(Database& database, const Conversation& conversation);

// The condition is on `b`, the booking, and has one parameter.
Result<std::map<std::string, StoredBooking>> read_bookings(Database& database,
                                                           std::string_view condition,
                                                           std::string_view value);

class BookingQueries : public Queries {
 public:
  using Queries::Queries;

  // This node's own, by the ids of their conversations.
  Task<Result<std::map<std::string, StoredBooking>>> load_bookings();
  // Those of every node. An empty tenant means all tenants.
  Task<Result<std::map<std::string, StoredBooking>>> load_shared_bookings(std::string tenant);
  Task<Result<std::map<std::string, StoredBooking>>> find_booking(std::string id);
  Task<Result<>> replace_sealed(std::string id, std::string sealed);
};

}  // namespace carrel::db
