#pragma once

#include "conversations/conversations.h"

namespace carrel {

// Sole use of one conversation. Callers that race, the reaper among them, take turns, so each finds
// a whole sandbox or none.
class Conversations::Turn {
 public:
  Turn(Conversations& owner, std::string id, std::shared_ptr<Slot> slot, Mutex::Lock lock)
      : owner_(&owner), id_(std::move(id)), slot_(std::move(slot)), lock_(std::move(lock)) {}
  Turn(Turn&&) = default;
  Turn& operator=(Turn&&) = delete;
  ~Turn() {
    lock_.reset();
    // The two are ours and the map's: nobody is waiting for a turn.
    if (slot_ && !slot_->sandbox && slot_.use_count() == 2) owner_->slots_.erase(id_);
  }

  Slot& slot() const { return *slot_; }
  const Conversation* stored() const { return slot_->stored ? &*slot_->stored : nullptr; }

 private:
  Conversations* owner_;
  std::string id_;
  std::shared_ptr<Slot> slot_;
  Mutex::Lock lock_;
};

}  // namespace carrel
