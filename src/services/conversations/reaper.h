#pragma once

#include "ipc/time_limit.h"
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

 private:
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
};

}  // namespace carrel
