// The part of Conversations that finds, wakes or makes a caller's sandbox.
#include <algorithm>

#include "lib/async/log.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"
#include "services/conversations/turn.h"

namespace carrel {
namespace {

// For a booking that a call resumes by itself.
constexpr int64_t kShortestResumedTermMs = 300'000;

// Raises stale_image once for each newer digest, and takes it back if the name returns to the old.
void note_newest_image(Conversation& conversation, const std::string& newest) {
  if (newest == conversation.image_digest) {
    conversation.stale_digest.clear();
    std::erase_if(conversation.notices,
                  [](const Notice& notice) { return notice.reason == Reason::stale_image; });
  } else if (std::exchange(conversation.stale_digest, newest) != newest) {
    conversation.notices =
        add_notices(conversation.notices, image_moved_on(conversation.environment),
                    conversation.generation, random_id());
  }
}

}  // namespace

Task<Result<std::shared_ptr<LiveSandbox>>> Conversations::start(const ResolvedSpec* makings,
                                                                ResolvedBundles bundles,
                                                                const Conversation* conversation,
                                                                ConversationKey key,
                                                                std::function<void()> on_launch) {
  const std::string& tenant = key.tenant;
  if (closed_) co_return daemon_stopping();
  CARREL_CO_TRY(const auto sources, co_await locate_for_use(&provider_, &makings->boundary));
  if (membership_.is_shared()) {
    CARREL_CO_CHECK(membership_.check_lease());
    CARREL_CO_CHECK(co_await images_.obtain(makings->image));
  }
  CARREL_CO_CHECK(co_await make_room(tenant));
  const AtExit started([&] { starting_.erase(starting_.find(tenant)); });
  if (on_launch) on_launch();
  const auto began = Clock::now();
  const MachineSpec spec{.keep = conversation != nullptr ? Keep::keep : Keep::discard,
                         .disk = conversation != nullptr ? conversation->disk : "",
                         .image = makings->image,
                         .bundles = bundles,
                         .limits = makings->chosen.environment->limits,
                         .remote = makings->chosen.environment->remote()};
  const LiveSandbox::Origin origin{tenant,
                                   conversation != nullptr ? conversation->generation : 1,
                                   makings->image,
                                   makings->image_name,
                                   spec.limits.disk_bytes,
                                   bundles,
                                   spec.remote};
  CARREL_CO_TRY(std::unique_ptr<Machine> machine, co_await provider_.start(spec));
  const BoundaryEnforcer::Parts keepers{
      egress_context_, provider_, event_log_, key,
      makings->booking ? makings->booking->narrowing : Narrowing()};
  CARREL_CO_TRY(std::unique_ptr<LiveSandbox> made,
                co_await LiveSandbox::connect(&loop_, std::move(machine), origin, keepers));
  Result<> ready = co_await made->adopt(makings->chosen.environment);
  if (ready)
    ready =
        co_await made->enforcer().adopt(makings->chosen.environment, makings->additions, &sources);
  if (ready && closed_) ready = daemon_stopping();
  if (!ready) {
    // The next attempt must not mount this disk while this sandbox still has it.
    co_await made->end("it could not be set up");
    co_return std::unexpected(ready.error());
  }
  metrics_.observe(kStartTime, spec.disk.empty() ? R"(files="blank")" : R"(files="stored")",
                   Clock::now() - began);
  guests_.insert(made.get());
  made->hold_until(membership_.good_until());
  const std::shared_ptr<LiveSandbox> guest(made.release(), [this](LiveSandbox* ended) {
    guests_.erase(ended);
    delete ended;
  });
  answer_shims(guest, keepers.key);
  co_return guest;
}

Task<> Conversations::store_aside(Slot* slot, Conversation next, Result<>* stored) {
  *stored = co_await store_change(slot, std::move(next));
}

Task<Result<>> Conversations::wake(Who who, const Turn* turn, const ResolvedSpec* makings) {
  Slot* slot = &turn->slot();
  CARREL_CO_CHECK(co_await put_to_sleep(slot, slot->cause_of_end("it ended unexpectedly")));
  if (replicator_.has_bucket()) CARREL_CO_CHECK(co_await fetch_files(slot));
  const Environment& environment = *makings->chosen.environment;
  CARREL_CO_TRY(const ResolvedBundles bundles, co_await bundles_for(makings));
  const bool is_new = !slot->stored;
  Conversation next = slot->stored.value_or(new_conversation(turn->key(), environment));
  ++next.generation;
  if (is_new) next.booking = makings->booking;
  next.image = makings->image_name;
  next.image_digest = makings->image->digest;
  next.awake = true;
  next.additions = makings->additions;
  std::erase_if(next.notices, [](const Notice& notice) {
    return notice.reason == Reason::stale_tools || notice.reason == Reason::tool_unavailable;
  });
  next.bundles = record_of(bundles);
  if (const auto missing = bundles_missing(bundles))
    next.notices = add_notices(next.notices, *missing, next.generation, random_id());
  next.lifetime = environment.lifetime;
  next.last_active_ms = unix_milliseconds();
  note_newest_image(next, makings->newest_digest);

  // The row is stored before any command. If it changes nothing that a failed start would have to
  // keep from others, the wait for the disk can pass while the sandbox starts.
  const std::optional<Conversation> earlier = slot->stored;
  Result<> saved;
  std::optional<SideTask> saving;
  std::function<void()> save_meanwhile;
  if (!next.disk.empty() && !makings->chosen.revision && next.additions == earlier->additions)
    save_meanwhile = [&] { saving.emplace(loop_, store_aside(slot, next, &saved)); };
  auto started = co_await start(makings, bundles, &next, turn->key(), save_meanwhile);
  if (saving) co_await saving->join();
  if (saving && saved && !started) std::ignore = co_await store_change(slot, *earlier);
  // Nobody here can put those files back, as the operator could with the daemon's own.
  if (!started && started.error().code == Code::not_found && environment.remote() &&
      !next.disk.empty()) {
    const std::string cause = "its machine no longer had its files";
    const NoticeText notice_text = reset_because(cause);
    CARREL_CO_CHECK(co_await wipe(slot, cause, notice_text));
    co_return co_await wake(who, turn, makings);
  }
  CARREL_CO_TRY(auto guest, std::move(started));
  next.disk = guest->machine().disk();
  if (!saving) saved = co_await store_change(slot, next, makings->chosen.revision);
  if (saved) {
    co_await environments_.remember(makings->chosen);
    saved = co_await guest->machine().keep_disk();
  }
  if (saved && closed_) saved = daemon_stopping();
  if (!saved) {
    co_await guest->end("it could not be recorded");
    co_return saved;
  }
  if (is_new)
    event_log_.record(turn->key(), "created", asked_by(*who).add("environment", environment.name));
  event_log_.record(
      turn->key(), "started",
      asked_by(*who).add("generation", next.generation).add("image", next.image_digest));
  for (const BundleRecord& each : next.bundles) {
    event_log_.record(turn->key(), "bundle",
                      Details()
                          .add("name", each.name)
                          .add("mounted", !each.digest.empty())
                          .add("digest", each.digest)
                          .add("reason", each.reason));
  }
  slot->guest = std::move(guest);
  listener_.woken(turn->key(), bundles);
  co_return Result<>();
}

// Puts a running sandbox to sleep if it cannot take what is asked for.
Task<Result<>> Conversations::make_way(Slot* slot, const ResolvedSpec* makings) {
  if (!slot->running()) co_return Result<>();
  const Environment& environment = *makings->chosen.environment;
  const LiveSandbox::Origin& origin = slot->guest->origin();
  const std::string_view change =
      origin.remote != environment.remote()                ? "its provider was changed"
      : origin.disk_bytes != environment.limits.disk_bytes ? "its disk limit was changed"
      : !slot->guest->enforcer().can_adopt(environment.boundary, makings->additions)
          ? "one of its mounts was replaced"
          : "";
  if (change.empty()) co_return Result<>();
  if (slot->busy()) {
    co_return fail(Code::conflict,
                   concat("the sandbox is busy, and needs a restart because ", change),
                   "nothing was run; try again when its commands and terminals have ended, or use "
                   "`carrel sleep`");
  }
  CARREL_CO_CHECK(co_await locate_for_use(&provider_, &makings->boundary));
  co_return co_await put_to_sleep(slot, std::string(change));
}

Task<Result<>> Conversations::refresh(Slot* slot, const ResolvedSpec* makings) {
  const std::shared_ptr<LiveSandbox> guest = slot->guest;
  const bool has_more = makings->additions != slot->stored->additions;
  if (makings->chosen.revision)
    CARREL_CO_CHECK(co_await locate_for_use(&provider_, &makings->boundary));
  CARREL_CO_CHECK(co_await guest->adopt(makings->chosen.environment));
  CARREL_CO_CHECK(
      co_await guest->enforcer().adopt(makings->chosen.environment, makings->additions));
  slot->stored->lifetime = makings->chosen.environment->lifetime;
  const Conversation& stored = *slot->stored;
  const std::string& known =
      stored.stale_digest.empty() ? stored.image_digest : stored.stale_digest;
  if (has_more || makings->chosen.revision || makings->newest_digest != known) {
    Conversation next = stored;
    next.additions = makings->additions;
    note_newest_image(next, makings->newest_digest);
    CARREL_CO_CHECK(co_await store_change(slot, std::move(next), makings->chosen.revision));
    co_await environments_.remember(makings->chosen);
  }
  co_return co_await tell_of_other_setup(slot);
}

Task<Result<std::shared_ptr<SandboxHandle>>> Conversations::start_throwaway(
    Principal principal, const ResolvedSpec* makings, std::string label) {
  const ConversationKey key{principal.who.scope.tenant, "",
                            label.empty() ? random_id() : std::move(label)};
  CARREL_CO_TRY(const ResolvedBundles bundles, co_await bundles_for(makings));
  CARREL_CO_TRY(const auto guest, co_await start(makings, bundles, nullptr, key));
  CARREL_CO_CHECK(co_await catch_up(guest, makings));
  // A tool that a leftover process has called must not keep it going.
  const auto end_with_owner = [weak = std::weak_ptr(guest)] {
    if (weak.use_count() > 1) weak.lock()->enforcer().end("it was released");
  };
  co_return std::make_shared<SandboxHandle>(guest, event_log_, key, std::move(principal),
                                            end_with_owner);
}

Task<Result<std::unique_ptr<Conversations::Slot::Before>>> Conversations::bring_up(Who who,
                                                                                   const Turn* turn,
                                                                                   Target target,
                                                                                   Use use) {
  CARREL_CO_TRY(const ResolvedSpec makings, co_await choose(who, target, turn->stored()));
  Slot* slot = &turn->slot();
  CARREL_CO_CHECK(co_await make_way(slot, &makings));
  if (slot->running()) {
    const Result<> refreshed = co_await refresh(slot, &makings);
    if (!refreshed && (slot->running() || !is_retryable(refreshed.error().code)))
      co_return std::unexpected(refreshed.error());
  }
  std::unique_ptr<Slot::Before> before;
  if (!slot->running()) {
    if (use == Use::tool && !(slot->stored && slot->stored->awake))
      before = std::make_unique<Slot::Before>(slot->stored);
    CARREL_CO_CHECK(co_await wake(who, turn, &makings));
  }
  CARREL_CO_CHECK(co_await catch_up(slot->guest, &makings));
  co_return before;
}

Task<Result<std::shared_ptr<SandboxHandle>>> Conversations::acquire(Who who, Target target,
                                                                    Use use) {
  const Principal principal{*who, target.interactive, target.for_agent};
  if (!target.conversation) {
    CARREL_CO_CHECK(require_conversation(*who, std::nullopt));
    if (use == Use::shell) CARREL_CO_CHECK(require_shell(*who));
    CARREL_CO_TRY(const ResolvedSpec makings, co_await choose(who, target, nullptr));
    co_return co_await start_throwaway(principal, &makings, target.label);
  }
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, *target.conversation, target.must_exist));
  if (use == Use::shell) CARREL_CO_CHECK(require_shell(*who));
  const auto booking = turn.stored() != nullptr ? turn.stored()->booking : nullptr;
  if (booking) CARREL_CO_CHECK(check_usable(*booking, turn.key().id));
  CARREL_CO_TRY(auto before, co_await bring_up(who, &turn, target, use));
  Slot* slot = &turn.slot();
  if (booking && booking->is_paused()) {
    const int64_t term_ms = std::max(booking->term_ms, kShortestResumedTermMs);
    CARREL_CO_CHECK(
        co_await resume(who, &turn, resumed(*slot->stored->booking, unix_milliseconds(), term_ms)));
    before.reset();
  }
  std::shared_ptr<SandboxHandle> sandbox = revisit(principal, turn.key(), slot->guest);
  slot->before_start = std::move(before);
  co_return sandbox;
}

Task<> Conversations::take_back(std::shared_ptr<SandboxHandle> sandbox) {
  const Result<Turn> turn = co_await take_turn(sandbox->key());
  if (!turn || turn->slot().guest != sandbox->guest() || !turn->slot().before_start) co_return;
  Slot* slot = &turn->slot();
  std::optional<Conversation> earlier = std::exchange(slot->before_start, nullptr)->stored;
  co_await std::exchange(slot->guest, nullptr)
      ->end("the request that it was started for was refused");
  Result<> undone;
  if (earlier) {
    const std::string made = earlier->disk.empty() ? slot->stored->disk : "";
    if (!made.empty()) earlier->discarded_disk = made;
    earlier->generation = slot->stored->generation;
    earlier->additions = slot->stored->additions;
    // No notice of this end: nobody has had anything in it to lose.
    undone = co_await store_change(slot, *earlier);
    if (undone) undone = co_await remove_disk(made);
  } else {
    const Details by;
    undone = co_await erase(&*turn, by);
  }
  if (!undone) log_error("could not release a sandbox: " + undone.error().message);
}

}  // namespace carrel
