#include "services/conversations/conversations.h"

#include <algorithm>

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "services/conversations/turn.h"

namespace carrel {

Conversations::Conversations(const Parts& parts, Capacity capacity)
    : loop_(parts.loop),
      store_(parts.store),
      provider_(parts.provider),
      environments_(parts.environments),
      images_(parts.images),
      bundles_(parts.bundles),
      event_log_(parts.event_log),
      metrics_(parts.metrics),
      egress_context_(parts.egress_context),
      membership_(parts.membership),
      replicator_(parts.replicator),
      capacity_(std::move(capacity)),
      deadlines_(parts.loop) {
  environments_.on_revision(
      [this](std::shared_ptr<const Environment> revision) { return spread(std::move(revision)); });
}

void Conversations::put_away(const ConversationKey& key, Slot& slot) {
  constexpr size_t kMostRecent = 256;
  if (!slot.stored) return void(slots_.erase(key));
  if (!std::exchange(slot.is_recent, true)) recent_.push_back(key);
  if (recent_.size() <= kMostRecent) return;
  const auto oldest = slots_.find(recent_.front());
  recent_.pop_front();
  if (oldest == slots_.end()) return;
  oldest->second->is_recent = false;
  if (!oldest->second->guest && oldest->second.use_count() == 1) slots_.erase(oldest);
}

Task<Result<>> Conversations::load(ConversationKey key, Claim claim, Slot* slot) {
  if (membership_.is_shared()) {
    CARREL_CO_TRY(const bool is_ours, co_await make_ours(key, claim));
    if (!is_ours) co_return Result<>();
  }
  CARREL_CO_TRY(std::optional<Conversation> found, co_await store_.find_conversation(key));
  if (!found) co_return Result<>();
  if (membership_.is_shared() && is_reserved_id(key.id) && !booking_of(key))
    CARREL_CO_CHECK(co_await load_booking_(key.id));
  found->booking = booking_of(key);
  // Uses are stored only when a sandbox ends. After a crash, err on the side of keeping the files.
  if (found->awake) found->last_active_ms = unix_milliseconds();
  // It may have just come from another node.
  if (membership_.is_shared()) schedule(*found, view_of(*found).state);
  slot->stored = std::move(found);
  co_return Result<>();
}

Task<Result<Conversations::Turn>> Conversations::take_turn(ConversationKey key, Claim claim) {
  std::shared_ptr<Slot>& entry = slots_[key];
  if (!entry) entry = std::make_shared<Slot>(loop_);
  std::shared_ptr<Slot> slot = entry;
  Mutex::Lock lock = co_await slot->mutex.lock();
  Turn turn(*this, key, std::move(slot), std::move(lock));
  const std::optional<Conversation>& stored = turn.slot().stored;
  if (!stored) CARREL_CO_CHECK(co_await load(key, claim, &turn.slot()));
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

Task<Result<Conversations::Turn>> Conversations::take_turn(Who who, std::string id, Claim claim) {
  CARREL_CO_CHECK(ConversationId::parse(id));
  CARREL_CO_CHECK(require_conversation(*who, id));
  const ConversationKey key{who->scope.tenant, id};
  CARREL_CO_CHECK(membership_.check_lease());
  const bool must_exist = !claim.may_make;
  claim.may_make = claim.may_make && !is_reserved_id(id);
  CARREL_CO_TRY(Turn turn, co_await take_turn(key, claim));
  // The wait for the turn may have been long.
  CARREL_CO_CHECK(membership_.check_lease());
  if (turn.stored() != nullptr) {
    CARREL_CO_CHECK(require_environment(*who, turn.stored()->environment));
  } else if (is_reserved_id(id)) {
    // It must not come back empty, and without the rules that it had.
    co_return no_such_sandbox(id);
  } else if (must_exist) {
    co_return fail(Code::not_found, concat("there is no conversation ", quote(id)),
                   "`carrel ls` lists them; over HTTP, PUT makes one");
  }
  co_return turn;
}

Task<Result<Conversations::Turn>> Conversations::take_turn(ConversationKey key) {
  return take_turn(std::move(key), Claim());
}

Task<Result<Conversations::Turn>> Conversations::take_turn(Who who, std::string id,
                                                           bool must_exist) {
  return take_turn(who, std::move(id), Claim{!must_exist, true});
}

Task<Result<Conversations::ResolvedSpec>> Conversations::choose(
    Who who, Target target, const Conversation* existing, std::shared_ptr<const Booking> booking) {
  if (!target.additions.empty())
    CARREL_CO_CHECK(require_admin(*who, "use --mount, --allow or --quiet-denial"));
  const std::string fallback =
      existing != nullptr ? existing->environment : std::string(kDefaultEnvironment);
  ResolvedSpec makings;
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
  if (existing != nullptr) booking = existing->booking;
  if (booking && booking->is_unreadable) co_return unreadable_booking();
  makings.booking = booking;
  const std::string& image =
      booking && !booking->image.empty() ? booking->image : environment.image;
  const auto newest = images_.find(image);
  // Removing a name takes nothing from those who are on that image.
  if (!newest && (!pinned || (makings.chosen.revision && image != existing->image))) {
    co_return std::unexpected(newest.error());
  }
  CARREL_CO_TRY(makings.image, pinned ? images_.find(existing->image_digest) : newest);
  makings.image_name = pinned ? existing->image : image;
  makings.newest_digest = newest.value_or(makings.image)->digest;
  CARREL_CO_CHECK(provider_.check(environment, *makings.image));
  CARREL_CO_TRY(makings.additions,
                with_additions(existing != nullptr ? existing->additions : std::vector<Addition>(),
                               target.additions));
  Boundary declared = environment.boundary;
  if (booking) declared.network = narrowed(std::move(declared.network), booking->narrowing);
  CARREL_CO_TRY(makings.boundary, widened(std::move(declared), makings.additions));
  if (target.relies_on_denials && !makings.boundary.network.observes_denials())
    co_return denials_unobserved();
  if (!makings.additions.empty() || booking)
    CARREL_CO_CHECK(
        check_abilities(environment, makings.boundary, makings.image->digest == kHostImage));
  CARREL_CO_CHECK(egress_context_.secrets().check(makings.boundary.network));
  CARREL_CO_CHECK(check_bundle_places(*environment.tools, makings.boundary.mounts));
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

Task<Result<SandboxFacts>> Conversations::describe(Who who, Target target, Look look) {
  std::optional<Turn> turn;
  if (target.conversation) {
    CARREL_CO_TRY(Turn taken, co_await take_turn(who, *target.conversation, target.must_exist));
    turn.emplace(std::move(taken));
  }
  CARREL_CO_CHECK(require_conversation(*who, target.conversation));
  const Conversation* stored = turn ? turn->stored() : nullptr;
  CARREL_CO_TRY(const ResolvedSpec makings, co_await choose(who, target, stored));
  SandboxFacts facts{.conversation = target.conversation,
                     .environment = *makings.chosen.environment,
                     .image = makings.image,
                     .shell_granted = require_shell(*who).has_value()};
  facts.environment.image = makings.image_name;
  facts.environment.boundary = makings.boundary;
  if (look == Look::at_sources)
    CARREL_CO_CHECK(co_await locate_for_use(&provider_, &makings.boundary));
  if (look == Look::at_bundles && !(turn && turn->slot().running())) {
    CARREL_CO_TRY(facts.bundles, co_await bundles_for(&makings));
  }
  if (stored == nullptr) co_return facts;
  facts.state = view_of(*stored).state;
  facts.generation = stored->generation;
  facts.booking = stored->booking;
  facts.exists = true;
  if (facts.state == ConversationState::running) {
    // Only limits that hold may be reported, so a stored revision is put in force now. If that
    // fails, the next command says why.
    const std::shared_ptr<LiveSandbox> running = turn->slot().guest;
    if (!makings.chosen.revision) std::ignore = co_await running->adopt(makings.chosen.environment);
    if (look == Look::at_bundles && !makings.chosen.revision)
      std::ignore = co_await tell_of_other_setup(&turn->slot());
    facts.bundles = running->origin().bundles;
    facts.environment.limits = running->environment().limits;
    facts.environment.limits.disk_bytes = running->origin().disk_bytes;
    // Otherwise the next call brings what is described, before it runs anything.
    if (makings.additions == stored->additions)
      facts.environment.boundary.mounts = running->enforcer().in_force().mounts;
  }
  co_return facts;
}

ConversationView Conversations::view_of(const Conversation& conversation) const {
  ConversationView view{conversation, conversation.disk.empty() ? ConversationState::empty
                                                                : ConversationState::asleep};
  view.stored.booking = booking_of(conversation.key());
  if (view.stored.node.empty()) view.stored.node = membership_.self().name;
  if (conversation.is_running_there) view.state = ConversationState::running;
  const auto found = slots_.find(conversation.key());
  if (found == slots_.end() || !found->second->running()) return view;
  view.state = ConversationState::running;
  // Uses are stored only when a sandbox ends.
  if (const auto& held = found->second->stored) view.stored.last_active_ms = held->last_active_ms;
  return view;
}

Task<Result<Conversations::Made>> Conversations::make(Who who, std::string id,
                                                      EnvironmentChoice environment) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id), false));
  const Target target{.environment = std::move(environment)};
  CARREL_CO_TRY(const ResolvedSpec makings, co_await choose(who, target, turn.stored()));
  const bool is_new = turn.stored() == nullptr;
  if (is_new) {
    const Conversation made = new_conversation(turn.key(), *makings.chosen.environment);
    CARREL_CO_CHECK(co_await store_change(&turn.slot(), made, makings.chosen.revision));
    co_await environments_.remember(makings.chosen);
    event_log_.record(turn.key(), "created", asked_by(*who).add("environment", made.environment));
  }
  co_return Made{view_of(*turn.stored()), is_new};
}

Task<Result<ConversationView>> Conversations::find(Who who, std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  co_return view_of(*turn.stored());
}

Task<Result<std::vector<ConversationView>>> Conversations::list(Who who, Listing listing) {
  constexpr size_t kBatch = 1000;
  if (listing.in_all_tenants)
    CARREL_CO_CHECK(require_admin(*who, "list every tenant's conversations"));
  if (!listing.in_all_tenants) listing.after.tenant = who->scope.tenant;
  const auto is_wanted = [&](const Conversation& each) {
    return require_conversation(*who, each.id) && require_environment(*who, each.environment) &&
           each.id.contains(listing.part_of_id) &&
           (listing.environment.empty() || each.environment == listing.environment);
  };
  std::vector<ConversationView> views;
  for (size_t wanted = std::min(listing.limit, kBatch); views.size() < listing.limit;
       wanted = kBatch) {
    CARREL_CO_TRY(const std::vector<Conversation> batch,
                  co_await store_.list_conversations(listing.after, static_cast<int64_t>(wanted),
                                                     listing.in_all_tenants));
    for (const Conversation& each : batch) {
      if (!is_wanted(each) || views.size() == listing.limit) continue;
      ConversationView view = view_of(each);
      if (listing.state.empty() || listing.state == state_name(view.state))
        views.push_back(std::move(view));
    }
    if (batch.size() < wanted) break;
    listing.after = batch.back().key();
  }
  // A node holds the bookings of its own conversations alone.
  const auto lacks_booking = [](const ConversationView& view) {
    return is_reserved_id(view.stored.id) && !view.stored.booking;
  };
  if (membership_.is_shared() && std::ranges::any_of(views, lacks_booking)) {
    const std::string tenant = listing.in_all_tenants ? std::string() : who->scope.tenant;
    CARREL_CO_TRY(const auto shared, co_await store_.load_shared_bookings(tenant));
    for (ConversationView& view : views) {
      const auto found = shared.find(view.stored.id);
      if (lacks_booking(view) && found != shared.end())
        view.stored.booking = std::make_shared<Booking>(found->second.booking);
    }
  }
  co_return views;
}

Task<Result<std::vector<AuditEvent>>> Conversations::events(Who who, std::string id,
                                                            EventRange range) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  // The trail quotes commands and paths.
  CARREL_CO_CHECK(require_shell(*who));
  co_return co_await event_log_.read(turn.key(), range);
}

Task<Result<std::shared_ptr<SandboxHandle>>> Conversations::peek(Who who, std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  if (!turn.slot().running()) co_return nullptr;
  co_return std::make_shared<SandboxHandle>(turn.slot().guest, event_log_, turn.key(),
                                            Principal{*who}, nullptr);
}

size_t Conversations::live(std::string_view tenant) const {
  return static_cast<size_t>(std::ranges::count_if(guests_, [&](const LiveSandbox* guest) {
    return guest->alive() && (tenant.empty() || guest->origin().tenant == tenant);
  }));
}

void Conversations::check_pulses() {
  for (const LiveSandbox* guest : guests_) guest->link().check_pulse();
}

}  // namespace carrel
