#include "conversations/conversations.h"

#include <algorithm>

#include "base/scope.h"
#include "base/text.h"
#include "conversations/turn.h"
#include "loop/log.h"

namespace carrel {
namespace {

constexpr Metric kStartTime{"carrel_sandbox_start_seconds",
                            "Time until a sandbox is ready, blank or on stored files."};

std::unexpected<Error> stopping() {
  return fail(Code::daemon_unavailable, "the daemon is stopping", "nothing was run; try again");
}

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

Conversations::Conversations(const Parts& parts, Capacity capacity)
    : loop_(parts.loop),
      store_(parts.store),
      provider_(parts.provider),
      environments_(parts.environments),
      images_(parts.images),
      journal_(parts.journal),
      metrics_(parts.metrics),
      outside_(parts.outside),
      capacity_(std::move(capacity)),
      agenda_(parts.loop) {
  environments_.on_revision(
      [this](std::shared_ptr<const Environment> revision) { return spread(std::move(revision)); });
}

Task<Result<Conversations::Turn>> Conversations::take_turn(ConversationKey key) {
  std::shared_ptr<Slot>& entry = slots_[key];
  if (!entry) entry = std::make_shared<Slot>(loop_);
  std::shared_ptr<Slot> slot = entry;
  Mutex::Lock lock = co_await slot->mutex.lock();
  Turn turn(*this, key, std::move(slot), std::move(lock));
  std::optional<Conversation>& stored = turn.slot().stored;
  if (!stored) {
    CARREL_CO_TRY(stored, co_await store_.find_conversation(key));
    // Uses are stored only when a sandbox ends. After a crash, err on the side of keeping the
    // files.
    if (stored && stored->awake) stored->last_active_ms = unix_milliseconds();
  }
  if (stored && stored->awake && !turn.slot().running()) {
    const std::string cause =
        closed_ ? "the daemon was stopped"
                : turn.slot().cause_of_end("it, or the daemon, ended unexpectedly");
    // Not fatal, so that a conversation can be removed from a full disk. wake() insists on it.
    const Result<> told = co_await put_to_sleep(&turn.slot(), cause);
    if (!told) log_error(told.error().message);
  }
  co_return turn;
}

Task<Result<Conversations::Turn>> Conversations::take_turn(Who who, std::string id,
                                                           bool must_exist) {
  CARREL_CO_CHECK(ConversationId::parse(id));
  CARREL_CO_CHECK(require_conversation(*who, id));
  const ConversationKey key{who->scope.tenant, id};
  CARREL_CO_TRY(Turn turn, co_await take_turn(key));
  if (turn.stored() != nullptr) {
    CARREL_CO_CHECK(require_environment(*who, turn.stored()->environment));
  } else if (must_exist) {
    co_return fail(Code::not_found, concat("there is no conversation ", quote(id)),
                   "`carrel ls` lists them; over HTTP, PUT makes one");
  }
  co_return turn;
}

std::shared_ptr<Sandbox> Conversations::lend(Who who, const Turn& turn) {
  const std::shared_ptr<Slot>& slot = slots_.at(turn.key());
  ++slot->callers;
  const auto give_back = [this, weak = std::weak_ptr(slot)] {
    const std::shared_ptr<Slot> same = weak.lock();
    if (!same) return;
    --same->callers;
    if (!same->stored) return;
    same->stored->last_active_ms = unix_milliseconds();
    schedule(*same->stored, ConversationState::running);
  };
  return std::make_shared<Sandbox>(slot->guest, journal_, turn.key(), asked_by(*who), give_back);
}

Task<Result<Conversations::Makings>> Conversations::choose(Who who, Target target,
                                                           const Conversation* existing) {
  if (!target.additions.empty()) CARREL_CO_CHECK(require_admin(*who, "use --mount or --allow"));
  const std::string fallback =
      existing != nullptr ? existing->environment : std::string(kDefaultEnvironment);
  Makings makings;
  CARREL_CO_TRY(makings.chosen,
                co_await environments_.resolve(who, std::move(target.environment), fallback));
  const Environment& environment = *makings.chosen.environment;
  if (existing != nullptr && environment.name != existing->environment) {
    co_return fail(Code::environment_mismatch,
                   concat("the conversation ", quote(existing->id), " began in the environment ",
                          quote(existing->environment), ", not ", quote(environment.name)),
                   "leave out -e (and CARREL_ENV), or use another conversation");
  }
  const bool pinned = existing != nullptr && !existing->disk.empty();
  const auto newest = images_.find(environment.image);
  // Removing a name takes nothing from those who are on that image.
  if (!newest && (!pinned || (makings.chosen.revision && environment.image != existing->image))) {
    co_return std::unexpected(newest.error());
  }
  CARREL_CO_TRY(makings.image, pinned ? images_.find(existing->image_digest) : newest);
  makings.image_name = pinned ? existing->image : environment.image;
  makings.newest_digest = newest.value_or(makings.image)->digest;
  CARREL_CO_CHECK(provider_.check(environment, *makings.image));
  CARREL_CO_TRY(makings.additions,
                with_additions(existing != nullptr ? existing->additions : std::vector<Addition>(),
                               target.additions));
  CARREL_CO_TRY(makings.boundary, widened(environment.boundary, makings.additions));
  CARREL_CO_CHECK(outside_.secrets().check(makings.boundary.network));
  co_return makings;
}

Conversation Conversations::new_conversation(const ConversationKey& key,
                                             const Environment& environment) {
  return {.tenant = key.tenant,
          .id = key.id,
          .environment = environment.name,
          .provider = environment.provider,
          .image = environment.image,
          .created_ms = unix_milliseconds(),
          .last_active_ms = unix_milliseconds(),
          .lifetime = environment.lifetime};
}

Task<Result<std::shared_ptr<Guest>>> Conversations::start(const Makings* makings,
                                                          const Conversation* conversation,
                                                          std::string tenant,
                                                          std::function<void()> on_launch) {
  if (closed_) co_return stopping();
  CARREL_CO_TRY(const auto sources, co_await locate_for_use(&provider_, &makings->boundary));
  CARREL_CO_CHECK(co_await make_room(tenant));
  const AtExit started([&] { starting_.erase(starting_.find(tenant)); });
  if (on_launch) on_launch();
  const auto began = Clock::now();
  const MachineSpec spec{.keep = conversation != nullptr ? Keep::keep : Keep::discard,
                         .disk = conversation != nullptr ? conversation->disk : "",
                         .image = makings->image,
                         .disk_bytes = makings->chosen.environment->limits.disk_bytes};
  const Guest::Origin origin{tenant, conversation != nullptr ? conversation->generation : 1,
                             makings->image, makings->image_name, spec.disk_bytes};
  CARREL_CO_TRY(std::unique_ptr<Machine> machine, co_await provider_.start(spec));
  const Warden::Parts keepers{
      outside_, provider_, journal_, {tenant, conversation != nullptr ? conversation->id : ""}};
  CARREL_CO_TRY(std::unique_ptr<Guest> made,
                co_await Guest::connect(&loop_, std::move(machine), origin, keepers));
  Result<> ready = co_await made->adopt(makings->chosen.environment);
  if (ready)
    ready =
        co_await made->warden().adopt(makings->chosen.environment, makings->additions, &sources);
  if (ready && closed_) ready = stopping();
  if (!ready) {
    // The next attempt must not mount this disk while this sandbox still has it.
    co_await made->end("it could not be set up");
    co_return std::unexpected(ready.error());
  }
  metrics_.observe(kStartTime, spec.disk.empty() ? R"(files="blank")" : R"(files="stored")",
                   Clock::now() - began);
  guests_.insert(made.get());
  co_return std::shared_ptr<Guest>(made.release(), [this](Guest* guest) {
    guests_.erase(guest);
    delete guest;
  });
}

Task<> Conversations::store_aside(Slot* slot, Conversation next, Result<>* stored) {
  *stored = co_await store_change(slot, std::move(next));
}

Task<Result<>> Conversations::wake(Who who, const Turn* turn, const Makings* makings) {
  Slot* slot = &turn->slot();
  CARREL_CO_CHECK(co_await put_to_sleep(slot, slot->cause_of_end("it ended unexpectedly")));
  const Environment& environment = *makings->chosen.environment;
  const bool is_new = !slot->stored;
  Conversation next = slot->stored.value_or(new_conversation(turn->key(), environment));
  ++next.generation;
  next.image = makings->image_name;
  next.image_digest = makings->image->digest;
  next.awake = true;
  next.additions = makings->additions;
  std::erase_if(next.notices,
                [](const Notice& notice) { return notice.reason == Reason::stale_tools; });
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
  auto started = co_await start(makings, &next, next.tenant, save_meanwhile);
  if (saving) co_await saving->join();
  if (saving && saved && !started) std::ignore = co_await store_change(slot, *earlier);
  CARREL_CO_TRY(auto guest, std::move(started));
  next.disk = guest->machine().disk();
  if (!saving) saved = co_await store_change(slot, next, makings->chosen.revision);
  if (saved) {
    co_await environments_.remember(makings->chosen);
    saved = co_await guest->machine().keep_disk();
  }
  if (saved && closed_) saved = stopping();
  if (!saved) {
    co_await guest->end("it could not be recorded");
    co_return saved;
  }
  if (is_new)
    journal_.record(turn->key(), "created", asked_by(*who).add("environment", environment.name));
  journal_.record(
      turn->key(), "started",
      asked_by(*who).add("generation", next.generation).add("image", next.image_digest));
  slot->guest = std::move(guest);
  co_return Result<>();
}

// Puts a running sandbox to sleep if it cannot take what is asked for.
Task<Result<>> Conversations::make_way(Slot* slot, const Makings* makings) {
  if (!slot->running()) co_return Result<>();
  const Environment& environment = *makings->chosen.environment;
  const bool same_disk = slot->guest->origin().disk_bytes == environment.limits.disk_bytes;
  if (same_disk && slot->guest->warden().can_adopt(environment.boundary, makings->additions))
    co_return Result<>();
  if (slot->busy()) {
    co_return fail(Code::conflict,
                   concat(same_disk ? "a mount" : "limits.disk",
                          " has changed, which takes a restart, and the sandbox is busy"),
                   "nothing was run; try again when its commands and terminals have ended, or use "
                   "`carrel sleep`");
  }
  CARREL_CO_CHECK(co_await locate_for_use(&provider_, &makings->boundary));
  const std::string cause =
      same_disk ? "one of its mounts was replaced" : "its disk limit was changed";
  co_return co_await put_to_sleep(slot, cause);
}

Task<Result<>> Conversations::refresh(Slot* slot, const Makings* makings) {
  const std::shared_ptr<Guest> guest = slot->guest;
  const bool has_more = makings->additions != slot->stored->additions;
  if (makings->chosen.revision)
    CARREL_CO_CHECK(co_await locate_for_use(&provider_, &makings->boundary));
  CARREL_CO_CHECK(co_await guest->adopt(makings->chosen.environment));
  CARREL_CO_CHECK(co_await guest->warden().adopt(makings->chosen.environment, makings->additions));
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
  co_return co_await tell_of_other_mounts(slot);
}

Task<Result<std::shared_ptr<Sandbox>>> Conversations::acquire(Who who, Target target) {
  if (!target.conversation) {
    CARREL_CO_CHECK(require_conversation(*who, std::nullopt));
    CARREL_CO_CHECK(require_shell(*who));
    CARREL_CO_TRY(const Makings makings, co_await choose(who, target, nullptr));
    CARREL_CO_TRY(auto guest, co_await start(&makings, nullptr, who->scope.tenant));
    CARREL_CO_CHECK(co_await catch_up(guest, &makings));
    co_return std::make_shared<Sandbox>(std::move(guest), journal_,
                                        ConversationKey{who->scope.tenant, ""}, Details(), nullptr);
  }
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, *target.conversation, target.must_exist));
  CARREL_CO_CHECK(require_shell(*who));
  CARREL_CO_TRY(const Makings makings, co_await choose(who, target, turn.stored()));
  Slot* slot = &turn.slot();
  CARREL_CO_CHECK(co_await make_way(slot, &makings));
  if (slot->running()) {
    const Result<> refreshed = co_await refresh(slot, &makings);
    if (!refreshed && (slot->running() || !is_retryable(refreshed.error().code)))
      co_return std::unexpected(refreshed.error());
  }
  if (!slot->running()) CARREL_CO_CHECK(co_await wake(who, &turn, &makings));
  CARREL_CO_CHECK(co_await catch_up(slot->guest, &makings));
  co_return lend(who, turn);
}

Task<Result<SandboxFacts>> Conversations::describe(Who who, Target target, bool look_at_sources) {
  std::optional<Turn> turn;
  if (target.conversation) {
    CARREL_CO_TRY(Turn taken, co_await take_turn(who, *target.conversation, target.must_exist));
    turn.emplace(std::move(taken));
  }
  CARREL_CO_CHECK(require_conversation(*who, target.conversation));
  const Conversation* stored = turn ? turn->stored() : nullptr;
  CARREL_CO_TRY(const Makings makings, co_await choose(who, target, stored));
  SandboxFacts facts{.conversation = target.conversation,
                     .environment = *makings.chosen.environment,
                     .image = makings.image,
                     .shell_granted = require_shell(*who).has_value()};
  facts.environment.image = makings.image_name;
  facts.environment.boundary = makings.boundary;
  if (look_at_sources) CARREL_CO_CHECK(co_await locate_for_use(&provider_, &makings.boundary));
  if (stored == nullptr) co_return facts;
  facts.state = view_of(*stored).state;
  facts.generation = stored->generation;
  if (facts.state == ConversationState::running) {
    // Only limits that hold may be reported, so a stored revision is put in force now. If that
    // fails, the next command says why.
    const std::shared_ptr<Guest> running = turn->slot().guest;
    if (!makings.chosen.revision) std::ignore = co_await running->adopt(makings.chosen.environment);
    facts.environment.limits = running->environment().limits;
    facts.environment.limits.disk_bytes = running->origin().disk_bytes;
    // Otherwise the next call brings what is described, before it runs anything.
    if (makings.additions == stored->additions)
      facts.environment.boundary.mounts = running->warden().in_force().mounts;
  }
  co_return facts;
}

ConversationView Conversations::view_of(const Conversation& conversation) const {
  const auto found = slots_.find(conversation.key());
  if (found != slots_.end() && found->second->running())
    return {conversation, ConversationState::running};
  return {conversation,
          conversation.disk.empty() ? ConversationState::empty : ConversationState::asleep};
}

Task<Result<Conversations::Made>> Conversations::make(Who who, std::string id,
                                                      EnvironmentChoice environment) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id), false));
  const Target target{.environment = std::move(environment)};
  CARREL_CO_TRY(const Makings makings, co_await choose(who, target, turn.stored()));
  const bool is_new = turn.stored() == nullptr;
  if (is_new) {
    const Conversation made = new_conversation(turn.key(), *makings.chosen.environment);
    CARREL_CO_CHECK(co_await store_change(&turn.slot(), made, makings.chosen.revision));
    co_await environments_.remember(makings.chosen);
    journal_.record(turn.key(), "created", asked_by(*who).add("environment", made.environment));
  }
  co_return Made{view_of(*turn.stored()), is_new};
}

Task<Result<ConversationView>> Conversations::find(Who who, std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  co_return view_of(*turn.stored());
}

Task<Result<std::vector<ConversationView>>> Conversations::list(Who who, std::string after,
                                                                size_t limit) {
  constexpr size_t kBatch = 1000;
  std::vector<ConversationView> views;
  ConversationKey position{who->scope.tenant, std::move(after)};
  for (bool more = true; more && views.size() < limit;) {
    CARREL_CO_TRY(const std::vector<Conversation> batch,
                  co_await store_.list_conversations(position, kBatch));
    more = batch.size() == kBatch;
    for (const Conversation& each : batch) {
      position.id = each.id;
      const bool visible =
          require_conversation(*who, each.id) && require_environment(*who, each.environment);
      if (visible && views.size() < limit) views.push_back(view_of(each));
    }
  }
  co_return views;
}

Task<Result<std::vector<AuditEvent>>> Conversations::events(Who who, std::string id, int64_t after,
                                                            size_t limit) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  // The trail quotes commands and paths.
  CARREL_CO_CHECK(require_shell(*who));
  co_return co_await journal_.read(turn.key(), after, static_cast<int64_t>(limit));
}

size_t Conversations::live(std::string_view tenant) const {
  return static_cast<size_t>(std::ranges::count_if(guests_, [&](const Guest* guest) {
    return guest->alive() && (tenant.empty() || guest->origin().tenant == tenant);
  }));
}

void Conversations::check_pulses() {
  for (const Guest* guest : guests_) guest->link().check_pulse();
}

}  // namespace carrel
