#pragma once

#include "core/conversation.h"
#include "store/sqlite.h"

namespace carrel::store {

// Within the transaction that stores the conversation's row.
Result<> write_booking(Sqlite& database, const Conversation& conversation);

}  // namespace carrel::store
