#pragma once

#include "db/database.h"
#include "model/conversation/conversation.h"

namespace carrel::db {

// For the store's own files. Both are with its notices and additions; the second also with its
// booking.
Result<std::optional<Conversation>> read_conversation(Database& database,
                                                      const ConversationKey& key);
Result<> write_conversation(Database& database, const Conversation& conversation);

}  // namespace carrel::db
