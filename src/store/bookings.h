#pragma once

#include "core/conversation.h"
#include "store/sqlite.h"
#include "store/store.h"

namespace carrel::store {

// Within the transaction that stores the conversation's row.
Result<> write_booking(Database& database, const Conversation& conversation);

// The condition is on `b`, the booking, and has one parameter.
Result<std::map<std::string, StoredBooking>> read_bookings(Database& database,
                                                           std::string_view condition,
                                                           std::string_view value);

}  // namespace carrel::store
