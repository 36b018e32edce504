#pragma once

#include <map>

#include "db/database.h"
#include "model/conversation/conversation.h"

namespace carrel::db {

// The most that a conversation's events outside its turns may take. Each turn has its own limit.
inline constexpr int64_t kLargestTrail = int64_t{16} << 20U;

// Keeps audit trails within kLargestTrail. The oldest detail goes, and one `trimmed` event in its
// place says how much. What opened the boundary, and the denials that are still listed, stay.
class TrailTrimmer {
 public:
  explicit TrailTrimmer(Database& database) : database_(database) {}

  // Call this for each event that has been stored, outside any transaction.
  Result<> count(const ConversationKey& key, size_t details_size);
  void forget(const ConversationKey& key) { room_.erase(key); }

 private:
  // Both return the size of the trail afterwards.
  Result<int64_t> measure(const ConversationKey& key);
  Result<int64_t> trim(const ConversationKey& key, int64_t size);

  Database& database_;
  // How much more each trail may grow before it is measured again.
  std::map<ConversationKey, int64_t> room_;
};

}  // namespace carrel::db
