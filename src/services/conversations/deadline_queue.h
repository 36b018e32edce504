#pragma once

#include <map>
#include <set>

#include "lib/async/loop.h"
#include "model/conversation/conversation.h"

namespace carrel {

// When the reaper must next check each conversation, by the wall clock. An entry may be early,
// since the reaper recomputes the deadline each time, so a call need not move its conversation's
// entry.
class DeadlineQueue {
 public:
  explicit DeadlineQueue(Loop& loop) : changed_(loop) {}

  void look_by(const ConversationKey& key, int64_t due_ms);
  void forget(const ConversationKey& key);
  // Removes and returns an entry that is due.
  std::optional<ConversationKey> take_due(int64_t now_ms);

  // Returns when an entry may be due, or on interrupt().
  Task<> wait();
  void interrupt() { changed_.notify(); }

 private:
  std::map<ConversationKey, int64_t> due_;
  std::set<std::pair<int64_t, ConversationKey>> order_;
  Event changed_;
};

}  // namespace carrel
