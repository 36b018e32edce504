#pragma once

#include "lib/async/promise.h"
#include "lib/base/system.h"
#include "model/conversation/lifetime.h"
#include "services/conversations/booking_terms.h"

namespace carrel {

// Acts on conversations' deadlines: sleep, reset, and the end of a booking.
class Reaper {
 public:
  Reaper(const ConversationDependencies& deps, ConversationRegistry& registry,
         SpecResolver& resolver, Lifecycle& lifecycle, BookingTerms& terms)
      : deps_(deps),
        registry_(registry),
        resolver_(resolver),
        lifecycle_(lifecycle),
        terms_(terms) {}

  // Finishes what a crash left undone and acts on the deadlines that have passed. It then goes on
  // by itself until the registry closes.
  Task<Result<>> open();

  // Whether the conversation has files that a reset_after of `idle` would delete by now.
  bool is_idle_for(const ConversationView& view, std::chrono::milliseconds idle) const;
  // Resets such a conversation, or with `is_trial` only finds out whether it could. Fails if it has
  // been used meanwhile, or has changes that are not applied.
  Task<Result<>> prune(Who who, ConversationKey key, std::chrono::milliseconds idle, bool is_trial);

 private:
  struct Grace {
    int64_t missed_ms = 0;
    int64_t until_ms = 0;
  };

  // Returns the time at which to act on a deadline that has passed.
  int64_t after_grace(const Conversation& row, const Deadline& deadline, int64_t now_ms);
  Task<Result<>> check_may_reset(const ConversationLock* lock, std::string cause);
  Task<Result<>> reap(ConversationKey key);
  Task<> reap_or_retry(ConversationKey key, std::shared_ptr<Promise<bool>> done);
  // Reaps due conversations one at a time, so that thousands do not flood the database. A
  // conversation that takes longer than `patience` continues in the background.
  Task<> reap_all_due(Clock::duration patience);
  Task<> run();

  const ConversationDependencies& deps_;
  ConversationRegistry& registry_;
  SpecResolver& resolver_;
  Lifecycle& lifecycle_;
  BookingTerms& terms_;
  int64_t started_ms_ = unix_milliseconds();
  std::map<ConversationKey, Grace> graces_;
};

}  // namespace carrel
