#pragma once

#include "db/sqlite.h"
#include "db/store.h"
#include "model/conversation/conversation.h"

namespace carrel::db {

// Within the transaction that stores the conversation's row.
Result<> write_booking(Database& database, const Conversation& conversation);

// The condition is on `b`, the booking, and has one parameter.
Result<std::map<std::string, StoredBooking>> read_bookings(Database& database,
                                                           std::string_view condition,
                                                           std::string_view value);

}  // namespace carrel::db
