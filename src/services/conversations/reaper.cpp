// The part of Conversations that acts by itself: on deadlines, for room, at start-up and at the
// end.
#include "lib/async/log.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/conversation/lifetime.h"
#include "services/conversations/conversations.h"
#include "services/conversations/turn.h"

namespace carrel {
namespace {

constexpr Metric kRefusals{"carrel_at_capacity_total",
                           "Calls that were refused because every sandbox was busy."};

}  // namespace

// With no tenant, the daemon as a whole.
bool Conversations::is_full(std::string_view tenant, size_t most) const {
  // The second test spares counting them, until there are enough for that to matter.
  return most > 0 && guests_.size() + starting_.size() >= most &&
         live(tenant) + (tenant.empty() ? starting_.size() : starting_.count(tenant)) >= most;
}

Task<Result<>> Conversations::make_room(std::string tenant) {
  const size_t quota = capacity_.for_tenant(tenant);
  const auto lacks_room = [&] { return is_full(tenant, quota) || is_full("", capacity_.in_all); };
  while (lacks_room()) {
    // A tenant at its quota makes room among its own.
    const bool at_quota = is_full(tenant, quota);
    const Conversation* idlest = nullptr;
    std::pair<bool, int64_t> best;
    for (const auto& [key, slot] : slots_) {
      if (!slot->can_give_up_place() || (at_quota && key.tenant != tenant)) continue;
      // One whose turn is taken may be in the middle of a long copy, and so comes last.
      const std::pair rank(slot.use_count() > 1, slot->stored->last_active_ms);
      if (idlest != nullptr && rank >= best) continue;
      idlest = &*slot->stored;
      best = rank;
    }
    if (idlest == nullptr) {
      metrics_.count(kRefusals, at_quota ? R"(limit="tenant")" : R"(limit="daemon")");
      co_return fail(Code::at_capacity,
                     concat("all ", at_quota ? quota : capacity_.in_all, " sandboxes",
                            at_quota ? " of this tenant" : "",
                            " are busy, are booked to run, or have no conversation to sleep in"),
                     concat("nothing was run; try again, or raise ",
                            at_quota ? "--tenant-quota (CARREL_TENANT_QUOTA)"
                                     : "--max-sandboxes (CARREL_MAX_SANDBOXES)"));
    }
    // Our caller may hold the turn of a conversation without a sandbox. Only one that has a sandbox
    // is ever waited for here, so the waits cannot form a circle.
    const ConversationKey key = idlest->key();
    CARREL_CO_TRY(const Turn turn, co_await take_turn(key));
    if (!turn.slot().can_give_up_place() || !lacks_room()) continue;
    CARREL_CO_CHECK(
        co_await put_to_sleep(&turn.slot(), "its place was needed for another sandbox"));
  }
  // Taken here, before any other caller can see the place as free.
  starting_.insert(tenant);
  co_return Result<>();
}

void Conversations::schedule(const Conversation& conversation, ConversationState state) {
  const auto booking = booking_of(conversation.key());
  if (booking && booking->state == Booking::State::running)
    return deadlines_.look_by(conversation.key(), booking->end_ms);
  const Idleness idle{.state = state, .last_active_ms = conversation.last_active_ms};
  if (const auto deadline = next_deadline(idle, conversation.lifetime, idle.last_active_ms)) {
    deadlines_.look_by(conversation.key(), deadline->due_ms);
  }
}

Task<Result<>> Conversations::reap(ConversationKey key) {
  // Waiting for a turn that a long copy has would hold up every other deadline.
  if (const auto slot = slots_.find(key); slot != slots_.end() && slot->second.use_count() > 1) {
    deadlines_.look_by(key, unix_milliseconds() + 20);
    co_return Result<>();
  }
  CARREL_CO_TRY(const Turn turn, co_await take_turn(key));
  if (turn.stored() == nullptr) co_return Result<>();
  const std::shared_ptr<const Booking> booking = turn.stored()->booking;
  if (booking && !booking->is_paused()) {
    if (booking->state == Booking::State::snapshot) co_return Result<>();
    if (booking->end_ms <= unix_milliseconds()) co_return co_await end_term(&turn);
    deadlines_.look_by(key, booking->end_ms);
    co_return Result<>();
  }
  const Authority owner = owner_authority();
  const EnvironmentChoice its_own;
  CARREL_CO_TRY(const auto chosen,
                co_await environments_.resolve(&owner, its_own, turn.stored()->environment));
  // A revision that this conversation has not met yet may spare its files, but never doom them.
  Lifetime lifetime = turn.stored()->lifetime;
  lifetime.reset_after = std::max(lifetime.reset_after, chosen.environment->lifetime.reset_after);
  Idleness idleness{view_of(*turn.stored()).state, turn.slot().busy(),
                    turn.stored()->last_active_ms};
  // A paused one keeps its processes for as long as its files.
  if (booking && idleness.state == ConversationState::running)
    idleness = {ConversationState::asleep, false, idleness.last_active_ms};
  const int64_t now = unix_milliseconds();
  const std::optional<Deadline> deadline = next_deadline(idleness, lifetime, now);
  if (!deadline) co_return Result<>();
  if (deadline->due_ms > now) {
    deadlines_.look_by(key, deadline->due_ms);
    co_return Result<>();
  }
  const bool only_sleep = deadline->step == Deadline::Step::sleep;
  const std::string cause = "it was idle for " + format_duration(only_sleep ? lifetime.sleep_after
                                                                            : lifetime.reset_after);
  if (only_sleep) co_return co_await put_to_sleep(&turn.slot(), cause);
  const NoticeText notice_text = reset_because(cause);
  co_return co_await wipe(&turn.slot(), cause, notice_text);
}

Task<> Conversations::reap_all_due() {
  while (!closed_) {
    const std::optional<ConversationKey> key = deadlines_.take_due(unix_milliseconds());
    if (!key) break;
    const Result<> reaped = co_await reap(*key);
    if (reaped || is_elsewhere(reaped)) continue;
    log_error("could not reap: " + reaped.error().message,
              Details().add("tenant", key->tenant).add("conversation", key->id));
    deadlines_.look_by(*key,
                       unix_milliseconds() + (is_retryable(reaped.error().code) ? 2'000 : 60'000));
  }
}

Task<> Conversations::keep_reaping() {
  while (!closed_) {
    co_await deadlines_.wait();
    co_await reap_all_due();
  }
}

Task<Result<>> Conversations::open() {
  CARREL_CO_TRY(const std::vector<Conversation> stored, co_await store_.all_conversations());
  for (const Conversation& each : stored) {
    std::ignore = co_await remove_disk(each.discarded_disk);
    // One that a crash left awake needs a turn now, which stores its loss.
    if (each.awake) deadlines_.look_by(each.key(), 0);
    schedule(each, view_of(each).state);
    owe_copy(each.key());
  }
  // Before the first caller, who must not see a conversation that is past its deadline.
  co_await reap_all_due();
  loop_.spawn(keep_reaping());
  co_return Result<>();
}

Task<> Conversations::close() {
  closed_ = true;
  deadlines_.interrupt();
  std::vector<ConversationKey> keys;
  for (const auto& [key, slot] : slots_) {
    keys.push_back(key);
    if (slot->busy()) slot->stored->last_active_ms = unix_milliseconds();
  }
  for (const LiveSandbox* guest : guests_) guest->link().end("the daemon was stopped");
  // A turn stores the loss of a sandbox that has ended.
  for (const ConversationKey& key : keys) std::ignore = co_await take_turn(key);
}

}  // namespace carrel
