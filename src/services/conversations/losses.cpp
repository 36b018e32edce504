// The part of Conversations that takes things away, and tells of it.
#include <algorithm>

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "services/conversations/conversations.h"
#include "services/conversations/turn.h"

namespace carrel {

Task<Result<>> Conversations::store_change(Slot* slot, Conversation next,
                                           std::optional<db::NewRevision> revision) {
  CARREL_CO_CHECK(co_await store_.save(next, std::move(revision)));
  for (const Notice& notice : next.notices) {
    const bool known =
        slot->stored && std::ranges::count(slot->stored->notices, notice.id, &Notice::id) > 0;
    if (known || notice.audience != Audience::user) continue;
    event_log_.record(next.key(), "notice",
                      Details().add("reason", reason_name(notice.reason)).add("text", notice.text));
  }
  // A call may have ended during the wait.
  if (slot->stored)
    next.last_active_ms = std::max(next.last_active_ms, slot->stored->last_active_ms);
  if (next.booking) {
    booked_[next.id] = {next.key(), next.environment, next.booking};
    schedule(next, ConversationState::asleep);
  }
  slot->stored = std::move(next);
  if (!slot->stored->awake && !slot->stored->disk.empty()) owe_copy(slot->stored->key());
  co_return Result<>();
}

Task<Result<>> Conversations::remove_disk(std::string disk) {
  if (disk.empty()) co_return Result<>();
  CARREL_CO_CHECK(co_await replicator_.forget_disk(disk));
  co_return co_await provider_.remove_disk(std::move(disk));
}

// The row says `awake` until the notice is stored, so a crash at any point here leaves the loss to
// be told by the next turn.
Task<Result<>> Conversations::put_to_sleep(Slot* slot, std::string cause) {
  const bool was_busy = slot->busy();
  if (const auto guest = std::exchange(slot->guest, nullptr)) co_await guest->end(cause);
  if (!slot->stored || !slot->stored->awake) co_return Result<>();
  Conversation next = *slot->stored;
  next.awake = false;
  if (was_busy) next.last_active_ms = unix_milliseconds();
  note_loss(next, restarted_because(cause, is_rented_disk(next.disk)));
  Result<> stored = co_await store_change(slot, next);
  // On a full disk, trying again at once would keep the daemon busy with nothing else.
  deadlines_.look_by(next.key(), unix_milliseconds() + (stored ? 0 : 10'000));
  co_return stored;
}

// The notice is stored before any file goes, and the row names the old disk until it has gone.
Task<Result<>> Conversations::wipe(Slot* slot, std::string cause, NoticeText notice_text,
                                   const Snapshot* replacement) {
  if (const auto guest = std::exchange(slot->guest, nullptr)) co_await guest->end(cause);
  if (!slot->stored) co_return Result<>();
  listener_.stopped(slot->stored->key(), false);
  // In case the last reset could not, since the row is about to forget that disk.
  CARREL_CO_CHECK(co_await remove_disk(slot->stored->discarded_disk));
  if (slot->stored->disk.empty() && replacement == nullptr) co_return Result<>();
  notice_text = co_await mind_mounts(&*slot->stored, notice_text);
  Conversation next = *slot->stored;
  next.awake = false;
  next.discarded_disk = next.disk;
  forget_files(next);
  note_loss(next, notice_text);
  if (replacement != nullptr) {
    next.disk = replacement->disk;
    next.image = replacement->image;
    next.image_digest = replacement->image_digest;
    next.last_active_ms = unix_milliseconds();
    schedule(next, ConversationState::asleep);
  }
  CARREL_CO_CHECK(co_await store_change(slot, next));
  if (replacement != nullptr) CARREL_CO_CHECK(co_await provider_.keep_draft(next.disk));
  co_return co_await remove_disk(next.discarded_disk);
}

Task<Result<ConversationView>> Conversations::sleep(Who who, std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  event_log_.record(turn.key(), "sleep", asked_by(*who));
  listener_.stopped(turn.key(), false);
  CARREL_CO_CHECK(co_await put_to_sleep(&turn.slot(), "someone put it to sleep"));
  co_return view_of(*turn.stored());
}

Task<Result<ConversationView>> Conversations::reset(Who who, std::string id) {
  const Claim claim{false, true, who};
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id), claim));
  CARREL_CO_CHECK(require_shell(*who));
  event_log_.record(turn.key(), "reset", asked_by(*who));
  const std::string cause = "someone asked for a reset";
  const NoticeText notice_text = reset_because(cause);
  CARREL_CO_CHECK(co_await wipe(&turn.slot(), cause, notice_text));
  co_return view_of(*turn.stored());
}

Task<Result<>> Conversations::remove(Who who, std::string id) {
  const Claim claim{false, true, who};
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id), claim));
  CARREL_CO_CHECK(require_shell(*who));
  co_return co_await end_and_erase(&turn, "its conversation was removed", asked_by(*who));
}

Task<Result<>> Conversations::end_and_erase(const Turn* turn, std::string cause, Details by) {
  if (const auto guest = std::exchange(turn->slot().guest, nullptr)) co_await guest->end(cause);
  co_return co_await erase(turn, std::move(by));
}

Task<Result<>> Conversations::erase(const Turn* turn, Details by) {
  listener_.stopped(turn->key(), true);
  // Files first: a row without files is a clear error that rm cures, while files without a row
  // stay.
  CARREL_CO_TRY(const std::vector<Snapshot> snapshots, co_await store_.list_snapshots(turn->key()));
  for (const Snapshot& each : snapshots) CARREL_CO_CHECK(co_await remove_disk(each.disk));
  CARREL_CO_CHECK(co_await remove_disk(turn->stored()->discarded_disk));
  CARREL_CO_CHECK(co_await remove_disk(turn->stored()->disk));
  // Flushed now, so that followers are woken, and a new conversation of this id starts clean.
  event_log_.record(turn->key(), "removed", by);
  event_log_.flush();
  CARREL_CO_CHECK(co_await store_.delete_conversation(turn->key()));
  log_info("removed a conversation",
           by.add("tenant", turn->key().tenant).add("conversation", turn->key().id));
  if (turn->stored()->booking) booked_.erase(turn->key().id);
  deadlines_.forget(turn->key());
  turn->slot().stored.reset();
  co_return Result<>();
}

Task<Result<std::vector<Notice>>> Conversations::notices(Who who, std::string id,
                                                         std::optional<Audience> audience) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  std::vector<Notice> pending = turn.stored()->notices;
  std::erase_if(pending,
                [&](const Notice& notice) { return audience && notice.audience != audience; });
  co_return pending;
}

Task<Result<size_t>> Conversations::acknowledge(Who who, std::string id,
                                                std::vector<std::string> notices, bool wait) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  Conversation next = *turn.stored();
  const size_t count = std::erase_if(next.notices, [&](const Notice& notice) {
    return std::ranges::count(notices, notice.id) > 0;
  });
  if (count == 0) co_return count;
  if (wait) CARREL_CO_CHECK(co_await store_.drop_notices(next));
  if (!wait) store_.drop_notices_soon(next);
  turn.slot().stored->notices = std::move(next.notices);
  co_return count;
}

}  // namespace carrel
