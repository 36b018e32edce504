#pragma once

#include <deque>
#include "sandbox/sandbox_handle.h"
#include "services/conversations/booking_index.h"
#include "services/conversations/conversation_queries.h"
#include "services/conversations/deadline_queue.h"
#include "services/conversations/dependencies.h"
#include "services/conversations/entry.h"

namespace carrel {

struct ConversationView {
  Conversation stored;
  ConversationState state = ConversationState::empty;
};

class ConversationRegistry;

// The right to change one conversation. Callers that race, the reaper among them, get it in the
// order of asking, so each finds a whole sandbox or none.
class ConversationLock {
 public:
  ConversationLock(ConversationRegistry& registry, ConversationKey key, ConversationEntry& entry,
                   Mutex::Lock held)
      : registry_(&registry), key_(std::move(key)), entry_(&entry), held_(std::move(held)) {}
  ConversationLock(ConversationLock&&) = default;
  ConversationLock& operator=(ConversationLock&&) = delete;
  ~ConversationLock();

  const ConversationKey& key() const { return key_; }
  ConversationEntry& entry() const { return *entry_; }
  // Null if the conversation does not exist.
  const Conversation* row() const { return entry_->row ? &*entry_->row : nullptr; }

 private:
  ConversationRegistry* registry_;
  ConversationKey key_;
  ConversationEntry* entry_;
  Mutex::Lock held_;
};

// Conversations' rows and locks. Whoever gets a row from here also gets the notice of any sandbox
// that has ended, since that is stored first.
class ConversationRegistry {
 public:
  using Entries = std::map<ConversationKey, ConversationEntry>;

  ConversationRegistry(const ConversationDependencies& deps, BookingIndex& bookings)
      : deps_(deps), bookings_(bookings), queries_(deps.database), deadlines_(deps.loop) {}

  // These check the id and the caller's authority, and look in the caller's tenant alone. read()
  // does not wait for the holder of the lock, unless that is storing the end of a sandbox.
  Task<Result<Conversation>> read(Who who, std::string id);
  Task<Result<ConversationLock>> lock(Who who, std::string id, bool must_exist = true);
  Task<Result<ConversationLock>> lock(Who who, std::string id, Claim claim);
  // This checks no authority.
  Task<Result<ConversationLock>> lock(ConversationKey key, Claim claim = Claim());

  // Stores the row and the revision together, and records new notices in the event log.
  Task<Result<>> save(const ConversationLock* lock, Conversation next,
                      std::optional<db::NewRevision> revision = {});
  // Takes the lock and stores a notice, unless `guest` is no longer the conversation's running
  // sandbox.
  Task<> add_notice_if_running(ConversationKey key, std::weak_ptr<LiveSandbox> guest,
                               NoticeText text);
  Task<Result<>> erase(const ConversationLock* lock);
  // Ends any sandbox, and stores the notice of that. `cause` completes "because".
  Task<Result<>> put_to_sleep(const ConversationLock* lock, std::string cause);
  // The same, but a sandbox that is busy is a conflict.
  Task<Result<>> put_to_sleep_if_idle(const ConversationLock* lock, std::string cause);

  // The conversation is busy for as long as the handle lasts.
  std::shared_ptr<SandboxHandle> open_handle(Principal principal, const ConversationKey& key,
                                             std::shared_ptr<LiveSandbox> sandbox);
  ConversationView view_of(const Conversation& row) const;
  // The conversations in memory, which include all that have a sandbox.
  const Entries& entries() const { return entries_; }
  // Null if the conversation is not in memory.
  const ConversationEntry* find_entry(const ConversationKey& key) const;

  // Has the reaper check the conversation by the first deadline that it will reach if it stays
  // idle.
  void schedule(const Conversation& row, ConversationState state);
  DeadlineQueue& deadlines() { return deadlines_; }

  // From now on no sandbox starts.
  void begin_closing();
  bool is_closing() const { return is_closing_; }

 private:
  friend class ConversationLock;

  Task<Result<>> load(const ConversationLock* lock, Claim claim);
  Task<> tell_of_kills(const ConversationLock* lock);
  // Keeps the latest few entries without a sandbox in memory, for callers whose tools need no
  // sandbox.
  void cache_or_drop(const ConversationKey& key, ConversationEntry& entry);

  // Moves git worktrees out of /tmp, and returns the sentences that tell of it.
  Task<std::string> keep_worktrees(std::string disk);

  const ConversationDependencies& deps_;
  BookingIndex& bookings_;
  db::ConversationQueries queries_;
  DeadlineQueue deadlines_;
  Entries entries_;
  std::deque<ConversationKey> cached_;
  bool is_closing_ = false;
};

Conversation new_conversation(const ConversationKey& key, const Environment& environment);

}  // namespace carrel
