#pragma once

#include "core/conversation.h"
#include "store/database.h"

namespace carrel::store {

// For the store's own files. Both are with its notices and additions; the second also with its
// booking.
Result<std::optional<Conversation>> read_conversation(Database& database,
                                                      const ConversationKey& key);
Result<> write_conversation(Database& database, const Conversation& conversation);

}  // namespace carrel::store
