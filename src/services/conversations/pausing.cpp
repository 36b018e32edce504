// The part of Conversations that keeps a booking's terms: its pauses and its end.
#include "lib/base/text.h"
#include "services/conversations/conversations.h"
#include "services/conversations/turn.h"

namespace carrel {

std::shared_ptr<const Booking> Conversations::booking_of(const ConversationKey& key) const {
  const auto found = booked_.find(key.id);
  const bool is_its = found != booked_.end() && found->second.key.tenant == key.tenant;
  return is_its ? found->second.booking : nullptr;
}

Task<Result<>> Conversations::store_booking(Slot* slot, Booking booking) {
  Conversation next = *slot->stored;
  next.booking = std::make_shared<Booking>(std::move(booking));
  next.last_active_ms = unix_milliseconds();
  co_return co_await store_change(slot, std::move(next));
}

Task<Result<std::shared_ptr<Channel>>> Conversations::freeze(Who who, const Turn* turn) {
  const auto freezer = revisit({*who}, turn->key(), turn->slot().guest)->call(wire::Freeze{});
  CARREL_CO_TRY(const wire::Frame frame, co_await freezer->next());
  if (frame.kind == wire::Kind::data) co_return freezer;
  co_return fail(Code::io_error, "the sandbox's processes could not be held still",
                 "nothing has changed; try again");
}

Task<Result<>> Conversations::pause(Who who, const Turn* turn, bool keeps_processes) {
  Slot* slot = &turn->slot();
  std::shared_ptr<Channel> freezer;
  if (keeps_processes && slot->running()) {
    CARREL_CO_TRY(freezer, co_await freeze(who, turn));
  }
  Booking booking = *slot->stored->booking;
  booking.state = keeps_processes ? Booking::State::paused : Booking::State::stopped;
  booking.end_ms = std::min(booking.end_ms, unix_milliseconds());
  CARREL_CO_CHECK(co_await store_booking(slot, std::move(booking)));
  event_log_.record(turn->key(), "paused", asked_by(*who).add("processes_kept", keeps_processes));
  if (slot->guest) {
    slot->guest->freezer = std::move(freezer);
    if (slot->guest->when_paused) slot->guest->when_paused();
  }
  if (keeps_processes) co_return Result<>();
  co_return co_await put_to_sleep(slot, "it was paused without them");
}

Task<Result<>> Conversations::resume(Who who, const Turn* turn, Booking booking, bool afresh) {
  Slot* slot = &turn->slot();
  const Booking::State before = slot->stored->booking->state;
  Conversation next = *slot->stored;
  next.booking = std::make_shared<Booking>(std::move(booking));
  // That loss was asked for.
  if (before == Booking::State::stopped || afresh)
    drop_user_notices(next.notices, Reason::sandbox_restarted);
  CARREL_CO_CHECK(co_await store_change(slot, std::move(next)));
  if (before != Booking::State::running) event_log_.record(turn->key(), "resumed", asked_by(*who));
  const auto freezer = slot->guest ? std::exchange(slot->guest->freezer, nullptr) : nullptr;
  if (!freezer) co_return Result<>();
  co_await freezer->write(wire::Stream::in, "r");
  co_return check_file_call(co_await follow(freezer, nullptr));
}

Task<Result<>> Conversations::end_term(const Turn* turn) {
  const Booking::AtEnd action = turn->stored()->booking->at_end;
  const Authority owner = owner_authority();
  if (action != Booking::AtEnd::remove)
    co_return co_await pause(&owner, turn, action == Booking::AtEnd::pause);
  const Details by = Details().add("by", "its timeout");
  co_return co_await end_and_erase(turn, "it reached its timeout, and was deleted", by);
}

}  // namespace carrel
