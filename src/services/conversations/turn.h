#pragma once

#include "services/conversations/conversations.h"

namespace carrel {

// Sole use of one conversation. Callers that race, the reaper among them, take turns, so each finds
// a whole sandbox or none.
class Conversations::Turn {
 public:
  Turn(Conversations& owner, ConversationKey key, std::shared_ptr<Slot> slot, Mutex::Lock lock)
      : owner_(&owner), key_(std::move(key)), slot_(std::move(slot)), lock_(std::move(lock)) {}
  Turn(Turn&&) = default;
  Turn& operator=(Turn&&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
  ~Turn() {
    lock_.reset();
    // The two are ours and the map's: nobody is waiting for a turn.
    if (slot_ && !slot_->guest && slot_.use_count() == 2) owner_->put_away(key_, *slot_);
  }

  const ConversationKey& key() const { return key_; }
  Slot& slot() const { return *slot_; }
  const Conversation* stored() const { return slot_->stored ? &*slot_->stored : nullptr; }

 private:
  Conversations* owner_;
  ConversationKey key_;
  std::shared_ptr<Slot> slot_;
  Mutex::Lock lock_;
};

}  // namespace carrel
