#pragma once

#include "services/conversations/lifecycle.h"

namespace carrel {

// Pauses, resumes and ends a booked conversation. Its terms hold whichever frontend calls.
class BookingTerms {
 public:
  BookingTerms(EventLog& event_log, ConversationRegistry& registry, Lifecycle& lifecycle)
      : event_log_(event_log), registry_(registry), lifecycle_(lifecycle) {}

  // This counts as a use of the conversation.
  Task<Result<>> save(const ConversationLock* lock, Booking booking);
  Task<Result<>> pause(Who who, const ConversationLock* lock, bool keeps_processes);
  // `booking` is the result of resumed(). With `afresh`, the caller does not expect the processes
  // to have survived.
  Task<Result<>> resume(Who who, const ConversationLock* lock, Booking booking,
                        bool afresh = false);
  // Does what the booking asks for at its deadline.
  Task<Result<>> expire(const ConversationLock* lock);

 private:
  EventLog& event_log_;
  ConversationRegistry& registry_;
  Lifecycle& lifecycle_;
};

}  // namespace carrel
