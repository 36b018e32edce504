// The part of Conversations that takes things away, and tells of it.
#include "base/text.h"
#include "conversations/turn.h"
#include "core/lifetime.h"
#include "core/quantity.h"
#include "loop/log.h"

namespace carrel {

Task<Result<>> Conversations::store_change(Slot* slot, Conversation next) {
  CARREL_CO_CHECK(co_await store_.save(next, std::nullopt));
  // A call may have ended during the wait.
  if (slot->stored)
    next.last_active_ms = std::max(next.last_active_ms, slot->stored->last_active_ms);
  slot->stored = std::move(next);
  co_return Result<>();
}

Task<Result<>> Conversations::remove_disk(std::string disk) {
  if (disk.empty()) co_return Result<>();
  co_return co_await provider_.remove_disk(std::move(disk));
}

// The row says `awake` until the notice is stored, so a crash at any point here leaves the loss to
// be told by the next turn.
Task<Result<>> Conversations::put_to_sleep(Slot* slot, std::string cause) {
  const bool was_busy = slot->busy();
  if (const auto sandbox = std::exchange(slot->sandbox, nullptr)) co_await sandbox->end(cause);
  if (!slot->stored || !slot->stored->awake) co_return Result<>();
  Conversation next = *slot->stored;
  next.awake = false;
  if (was_busy) next.last_active_ms = unix_milliseconds();
  next.notices =
      add_loss(next.notices, Loss::sandbox_restarted, cause, next.generation, random_id());
  agenda_.look_by(next.id, unix_milliseconds());
  co_return co_await store_change(slot, std::move(next));
}

// The notice is stored before any file goes, and the row names the old disk until it has gone.
Task<Result<>> Conversations::wipe(Slot* slot, std::string cause) {
  if (const auto sandbox = std::exchange(slot->sandbox, nullptr)) co_await sandbox->end(cause);
  if (!slot->stored) co_return Result<>();
  // In case the last reset could not, since the row is about to forget that disk.
  CARREL_CO_CHECK(co_await remove_disk(slot->stored->discarded_disk));
  if (slot->stored->disk.empty()) co_return Result<>();
  Conversation next = *slot->stored;
  next.awake = false;
  next.discarded_disk = std::exchange(next.disk, "");
  next.notices = add_loss(next.notices, Loss::sandbox_reset, cause, next.generation, random_id());
  CARREL_CO_CHECK(co_await store_change(slot, next));
  co_return co_await remove_disk(next.discarded_disk);
}

Task<Result<>> Conversations::sleep(std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn_of_existing(std::move(id)));
  co_return co_await put_to_sleep(&turn.slot(), "someone put it to sleep");
}

Task<Result<>> Conversations::reset(std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn_of_existing(std::move(id)));
  co_return co_await wipe(&turn.slot(), "someone asked for a reset");
}

Task<Result<>> Conversations::remove(std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn_of_existing(id));
  if (const auto sandbox = std::exchange(turn.slot().sandbox, nullptr)) {
    co_await sandbox->end("its conversation was removed");
  }
  // Files first: a row without files is a clear error that rm cures, while files without a row
  // stay.
  CARREL_CO_CHECK(co_await remove_disk(turn.stored()->discarded_disk));
  CARREL_CO_CHECK(co_await remove_disk(turn.stored()->disk));
  CARREL_CO_CHECK(co_await store_.delete_conversation(id));
  turn.slot().stored.reset();
  co_return Result<>();
}

Task<Result<std::vector<Notice>>> Conversations::notices(std::string id, Audience audience) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn_of_existing(std::move(id)));
  std::vector<Notice> pending = turn.stored()->notices;
  std::erase_if(pending, [audience](const Notice& notice) { return notice.audience != audience; });
  co_return pending;
}

Task<Result<>> Conversations::acknowledge(std::string id, std::vector<Notice> delivered) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn_of_existing(std::move(id)));
  Conversation next = *turn.stored();
  std::erase_if(next.notices, [&](const Notice& notice) {
    return std::ranges::count(delivered, notice.id, &Notice::id) > 0;
  });
  co_return co_await store_change(&turn.slot(), std::move(next));
}

Task<Result<>> Conversations::make_room() {
  while (is_full()) {
    const Conversation* idlest = nullptr;
    for (const auto& [id, slot] : slots_) {
      if (!slot->running() || slot->busy()) continue;
      if (idlest == nullptr || slot->stored->last_active_ms < idlest->last_active_ms)
        idlest = &*slot->stored;
    }
    if (idlest == nullptr) {
      co_return fail(
          Code::at_capacity,
          concat("all ", most_sandboxes_, " sandboxes are busy, or belong to a caller without -c"),
          "nothing was run; try again, or raise --max-sandboxes (CARREL_MAX_SANDBOXES)");
    }
    // Our caller may hold the turn of a conversation without a sandbox. Only one that has a sandbox
    // is ever waited for here, so the waits cannot form a circle.
    CARREL_CO_TRY(const Turn turn, co_await take_turn(idlest->id));
    if (turn.slot().busy() || !is_full()) continue;
    CARREL_CO_CHECK(
        co_await put_to_sleep(&turn.slot(), "its place was needed for another sandbox"));
  }
  // Taken here, before any other caller can see the place as free.
  ++starting_;
  co_return Result<>();
}

void Conversations::schedule(const Conversation& conversation, ConversationState state) {
  const Idleness idle{.state = state, .last_active_ms = conversation.last_active_ms};
  if (const auto deadline = next_deadline(idle, conversation.lifetime, idle.last_active_ms)) {
    agenda_.look_by(conversation.id, deadline->due_ms);
  }
}

Task<Result<>> Conversations::reap(std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(id));
  if (turn.stored() == nullptr) co_return Result<>();
  const EnvironmentChoice its_own;
  CARREL_CO_TRY(const auto chosen,
                co_await environments_.resolve(its_own, turn.stored()->environment));
  // A revision that this conversation has not met yet may spare its files, but never doom them.
  Lifetime lifetime = turn.stored()->lifetime;
  lifetime.reset_after = std::max(lifetime.reset_after, chosen.environment->lifetime.reset_after);
  const Idleness idleness{state_of(*turn.stored()), turn.slot().busy(),
                          turn.stored()->last_active_ms};
  const int64_t now = unix_milliseconds();
  const std::optional<Deadline> deadline = next_deadline(idleness, lifetime, now);
  if (!deadline) co_return Result<>();
  if (deadline->due_ms > now) {
    agenda_.look_by(id, deadline->due_ms);
    co_return Result<>();
  }
  if (deadline->step == Deadline::Step::sleep) {
    co_return co_await put_to_sleep(&turn.slot(),
                                    "it was idle for " + format_duration(lifetime.sleep_after));
  }
  co_return co_await wipe(&turn.slot(), "it was idle for " + format_duration(lifetime.reset_after));
}

Task<> Conversations::reap_all_due() {
  while (!closed_) {
    const std::optional<std::string> id = agenda_.take_due(unix_milliseconds());
    if (!id) break;
    const Result<> reaped = co_await reap(*id);
    if (reaped) continue;
    log_error(concat("could not reap ", quote(*id), ": ", reaped.error().message));
    agenda_.look_by(*id, unix_milliseconds() + 60'000);
  }
}

Task<> Conversations::keep_reaping() {
  while (!closed_) {
    co_await agenda_.wait();
    co_await reap_all_due();
  }
}

Task<> Conversations::open(std::vector<Conversation> stored) {
  for (const Conversation& each : stored) {
    std::ignore = co_await remove_disk(each.discarded_disk);
    // One that a crash left awake needs a turn now, which stores its loss.
    if (each.awake) agenda_.look_by(each.id, 0);
    schedule(each, state_of(each));
  }
  // Before the first caller, who must not see a conversation that is past its deadline.
  co_await reap_all_due();
  loop_.spawn(keep_reaping());
}

Task<> Conversations::close() {
  closed_ = true;
  agenda_.interrupt();
  std::vector<std::string> ids;
  for (const auto& [id, slot] : slots_) {
    ids.push_back(id);
    if (slot->busy()) slot->stored->last_active_ms = unix_milliseconds();
  }
  for (const Sandbox* sandbox : sandboxes_) sandbox->link_->end("the daemon was stopped");
  // A turn stores the loss of a sandbox that has ended.
  for (const std::string& id : ids) std::ignore = co_await take_turn(id);
}

}  // namespace carrel
