#include "services/conversations/booking_terms.h"

#include "sandbox/freeze.h"

namespace carrel {

Task<Result<>> BookingTerms::save(const ConversationLock* lock, Booking booking) {
  Conversation next = *lock->entry().row;
  next.booking = std::make_shared<Booking>(std::move(booking));
  next.last_active_ms = unix_milliseconds();
  co_return co_await registry_.save(lock, std::move(next));
}

Task<Result<>> BookingTerms::pause(Who who, const ConversationLock* lock, bool keeps_processes) {
  std::shared_ptr<Channel> freezer;
  if (keeps_processes && lock->entry().is_alive()) {
    const auto handle = registry_.open_handle({*who}, lock->key(), lock->entry().sandbox());
    CARREL_CO_TRY(freezer, co_await freeze(handle));
  }
  Booking booking = *lock->entry().row->booking;
  booking.state = keeps_processes ? Booking::State::paused : Booking::State::stopped;
  booking.end_ms = std::min(booking.end_ms, unix_milliseconds());
  CARREL_CO_CHECK(co_await save(lock, std::move(booking)));
  event_log_.record(lock->key(), "paused", asked_by(*who).add("processes_kept", keeps_processes));
  if (lock->entry().sandbox()) {
    lock->entry().sandbox()->freezer = std::move(freezer);
    lock->entry().sandbox()->paused.emit();
  }
  if (keeps_processes) co_return Result<>();
  co_return co_await registry_.put_to_sleep(lock, "it was paused without its processes");
}

Task<Result<>> BookingTerms::resume(Who who, const ConversationLock* lock, Booking booking,
                                    bool afresh) {
  const Booking::State before = lock->entry().row->booking->state;
  Conversation next = *lock->entry().row;
  next.booking = std::make_shared<Booking>(std::move(booking));
  // The caller asked for the processes to end, so the user needs no notice of that.
  if (before == Booking::State::stopped || afresh)
    drop_user_notices(next.notices, Reason::sandbox_restarted);
  CARREL_CO_CHECK(co_await registry_.save(lock, std::move(next)));
  if (before != Booking::State::running) event_log_.record(lock->key(), "resumed", asked_by(*who));
  const auto freezer =
      lock->entry().sandbox() ? std::exchange(lock->entry().sandbox()->freezer, nullptr) : nullptr;
  co_return co_await thaw(freezer);
}

Task<Result<>> BookingTerms::expire(const ConversationLock* lock) {
  const Booking::AtEnd action = lock->row()->booking->at_end;
  const Authority owner = owner_authority();
  if (action != Booking::AtEnd::remove)
    co_return co_await pause(&owner, lock, action == Booking::AtEnd::pause);
  const Result<> applied = co_await lifecycle_.check_all_is_applied(lock);
  if (!applied) co_return co_await pause(&owner, lock, false);
  const Details by = Details().add("by", "its timeout");
  co_return co_await lifecycle_.remove(lock, "it reached its timeout, and was deleted", by);
}

}  // namespace carrel
