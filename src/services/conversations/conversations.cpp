#include "services/conversations/conversations.h"

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "model/conversation/project_summary.h"
#include "services/conversations/disk_share.h"

namespace carrel {
namespace {

// How long a booking runs, at least, after a call has resumed it.
constexpr int64_t kShortestResumedTermMs = 300'000;

bool brings_new_tools(const Conversation* row, std::span<const Addition> additions) {
  return std::ranges::any_of(additions, [&](const Addition& each) {
    return (each.kind == Addition::Kind::project || each.kind == Addition::Kind::toolchain) &&
           (row == nullptr || std::ranges::count(row->additions, each) == 0);
  });
}

bool is_live_unasked(const ResolvedSpec& spec, const Target& target) {
  const HostMount* project = project_among(spec.boundary.mounts);
  return project != nullptr && project->mode == MountMode::rw &&
         std::ranges::count(target.additions, Addition::Kind::project, &Addition::kind) == 0;
}

void tell_of_project(const LiveSandbox& guest, std::string_view id, const ResolvedSpec& spec) {
  const auto summary =
      summarize_project(guest.enforcer().in_force(), *guest.environment().tools, spec.additions);
  if (!summary) return;
  for (const auto& [heading, text] : summary->lines(id))
    spec.on_progress(concat(heading, ": ", text));
}

}  // namespace

Conversations::Conversations(const ConversationDependencies& deps, const Parts& parts)
    : deps_(deps), parts_(parts), queries_(deps.database) {
  deps.environments.on_revision([this](std::shared_ptr<const Environment> revision) {
    return apply_revision(std::move(revision));
  });
}

Task<Result<std::shared_ptr<SandboxHandle>>> Conversations::start_throwaway(
    Principal principal, const ResolvedSpec* spec, std::string label) {
  const ConversationKey key{principal.who.scope.tenant, "",
                            label.empty() ? random_id() : std::move(label)};
  CARREL_CO_TRY(const ResolvedBundles bundles, co_await parts_.resolver.bundles_for(spec));
  CARREL_CO_TRY(const auto guest, co_await parts_.setups.start_throwaway(spec, &bundles, key));
  CARREL_CO_CHECK(co_await parts_.factory.catch_up(guest, spec));
  co_await parts_.starter.start(guest, key, spec);
  // The sandbox ends with its owner's handle, even if a leftover process has a tool call open.
  const auto end_with_owner = [owned = guest.get()] { owned->release(); };
  co_return std::make_shared<SandboxHandle>(guest, deps_.event_log, key, std::move(principal),
                                            end_with_owner);
}

Task<Result<std::shared_ptr<SandboxHandle>>> Conversations::acquire(Who who, Target target,
                                                                    Use use) {
  const ConversationKey key{who->scope.tenant, target.conversation.value_or("")};
  CARREL_CO_CHECK(require_conversation(*who, target.conversation));
  CARREL_CO_CHECK(check_no_flood(deps_.runtime, *who));
  CARREL_CO_TRY(Budgets::Lease room, co_await parts_.budgets.room_for_call(key));
  CARREL_CO_TRY(auto sandbox, co_await open_sandbox(who, std::move(target), use));
  sandbox->hold(std::move(room));
  co_return sandbox;
}

Task<Result<std::shared_ptr<SandboxHandle>>> Conversations::open_sandbox(Who who, Target target,
                                                                         Use use) {
  const Principal principal{*who, target.interactive, target.for_agent};
  if (!target.conversation) {
    if (use == Use::shell) CARREL_CO_CHECK(require_shell(*who));
    CARREL_CO_TRY(const ResolvedSpec spec, co_await parts_.resolver.resolve(who, target, nullptr));
    co_return co_await start_throwaway(principal, &spec, target.label);
  }
  CARREL_CO_TRY(const ConversationLock lock,
                co_await parts_.registry.lock(who, *target.conversation, target.must_exist));
  if (use == Use::shell) CARREL_CO_CHECK(require_shell(*who));
  const auto booking = lock.row() != nullptr ? lock.row()->booking : nullptr;
  if (booking) CARREL_CO_CHECK(check_usable(*booking, lock.key().id));
  CARREL_CO_TRY(const ResolvedSpec spec, co_await parts_.resolver.resolve(who, target, lock.row()));
  const bool has_new_tools = brings_new_tools(lock.row(), spec.additions);
  CARREL_CO_TRY(auto before, co_await parts_.lifecycle.ensure_running(who, &lock, &spec));
  if (has_new_tools && spec.on_progress)
    tell_of_project(*lock.entry().sandbox(), lock.key().id, spec);
  if (spec.on_progress && is_live_unasked(spec, target))
    spec.on_progress("its project is still --live, so changes go to your real files");
  if (booking && booking->is_paused()) {
    const int64_t term_ms = std::max(booking->term_ms, kShortestResumedTermMs);
    CARREL_CO_CHECK(co_await parts_.terms.resume(
        who, &lock, resumed(*lock.row()->booking, unix_milliseconds(), term_ms)));
    before.reset();
  }
  std::shared_ptr<SandboxHandle> sandbox =
      parts_.registry.open_handle(principal, lock.key(), lock.entry().sandbox());
  if (use == Use::tool) lock.entry().started()->before = std::move(before);
  co_return sandbox;
}

Task<> Conversations::take_back(std::shared_ptr<SandboxHandle> sandbox) {
  const Result<ConversationLock> lock = co_await parts_.registry.lock(sandbox->key());
  if (!lock || lock->entry().sandbox() != sandbox->guest() || !lock->entry().started()->before)
    co_return;
  const Result<> undone = co_await parts_.lifecycle.undo_start(&*lock);
  if (!undone) log_error("could not release a sandbox: " + undone.error().message);
}

Task<Result<std::shared_ptr<SandboxHandle>>> Conversations::peek(Who who, std::string id) {
  CARREL_CO_TRY(const Conversation row, co_await parts_.registry.read(who, std::move(id)));
  // A pause freezes the sandbox before the row says so, and a frozen guest answers nothing.
  if (row.booking) CARREL_CO_CHECK(co_await parts_.registry.lock(who, row.id));
  const ConversationEntry* entry = parts_.registry.find_entry(row.key());
  if (entry == nullptr || !entry->is_alive()) co_return nullptr;
  co_return std::make_shared<SandboxHandle>(entry->sandbox(), deps_.event_log, row.key(),
                                            Principal{*who}, nullptr);
}

Task<Result<std::chrono::milliseconds>> Conversations::keep_awake(Who who, std::string id) {
  CARREL_CO_TRY(const Conversation row, co_await parts_.registry.read(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  // The release of this handle sets the next deadline.
  if (const ConversationEntry* entry = parts_.registry.find_entry(row.key());
      entry != nullptr && entry->is_alive())
    revisit({*who}, row.key(), entry->sandbox());
  co_return row.lifetime.sleep_after;
}

Task<Result<SandboxFacts>> Conversations::describe(Who who, Target target, Look look) {
  std::optional<ConversationLock> lock;
  if (target.conversation) {
    CARREL_CO_TRY(ConversationLock taken,
                  co_await parts_.registry.lock(who, *target.conversation, target.must_exist));
    lock.emplace(std::move(taken));
  }
  CARREL_CO_CHECK(require_conversation(*who, target.conversation));
  const Conversation* stored = lock ? lock->row() : nullptr;
  CARREL_CO_TRY(const ResolvedSpec spec, co_await parts_.resolver.resolve(who, target, stored));
  SandboxFacts facts{.conversation = target.conversation,
                     .environment = *spec.chosen.environment,
                     .image = spec.image,
                     .shell_granted = require_shell(*who).has_value()};
  facts.environment.image = spec.image_name;
  facts.environment.boundary = spec.boundary;
  facts.user = spec.user.name;
  facts.directory = start_directory(facts.environment, *spec.image, spec.boundary.mounts);
  facts.environment.limits = deps_.runtime.limits_of(*spec.chosen.environment);
  if (look == Look::at_sources)
    CARREL_CO_CHECK(co_await locate_for_use(&deps_.runtime, &spec.boundary));
  if (look == Look::at_bundles && !(lock && lock->entry().is_alive())) {
    CARREL_CO_TRY(facts.bundles, co_await parts_.resolver.bundles_for(&spec));
  }
  if (stored == nullptr) co_return facts;
  facts.state = parts_.registry.view_of(*stored).state;
  facts.generation = stored->generation;
  facts.booking = stored->booking;
  facts.exists = true;
  if (facts.state == ConversationState::running) {
    // Only limits that hold may be reported, so a stored revision is put in force now. If that
    // fails, the next command says why.
    const std::shared_ptr<LiveSandbox> running = lock->entry().sandbox();
    if (!spec.chosen.revision) std::ignore = co_await running->adopt(spec.chosen.environment);
    if (look == Look::at_bundles && !spec.chosen.revision)
      std::ignore = co_await parts_.lifecycle.note_stale_setup(&*lock);
    facts.bundles = running->origin().bundles;
    facts.environment.limits = running->limits();
    // If the additions differ, the next call applies the described mounts before it runs anything.
    if (spec.additions == stored->additions)
      facts.environment.boundary.mounts = running->enforcer().in_force().mounts;
  }
  co_return facts;
}

SandboxFacts Conversations::describe(const Authority& who, const LiveSandbox& guest,
                                     const ConversationKey& key) const {
  SandboxFacts facts{.state = ConversationState::running,
                     .generation = guest.origin().generation,
                     .exists = !key.id.empty(),
                     .environment = *guest.enforcer().environment(),
                     .image = guest.origin().image,
                     .shell_granted = require_shell(who).has_value(),
                     .bundles = guest.origin().bundles,
                     .booking = parts_.bookings.of(key)};
  if (facts.exists) facts.conversation = key.id;
  facts.environment.image = guest.origin().image_name;
  facts.environment.limits = guest.limits();
  facts.user = guest.origin().user.name;
  facts.directory = guest.start().directory;
  facts.environment.boundary = guest.enforcer().in_force();
  return facts;
}

Task<Result<Conversations::Made>> Conversations::make(Who who, std::string id,
                                                      EnvironmentChoice environment) {
  CARREL_CO_TRY(const ConversationLock lock,
                co_await parts_.registry.lock(who, std::move(id), false));
  const Target target{.environment = std::move(environment)};
  CARREL_CO_TRY(const ResolvedSpec spec, co_await parts_.resolver.resolve(who, target, lock.row()));
  const bool is_new = lock.row() == nullptr;
  if (is_new) {
    CARREL_CO_CHECK(co_await check_disk_share(&deps_, who));
    const Conversation made = new_conversation(lock.key(), *spec.chosen.environment);
    CARREL_CO_CHECK(co_await parts_.registry.save(&lock, made, spec.chosen.revision));
    co_await deps_.environments.remember(spec.chosen);
    deps_.event_log.record(lock.key(), "created",
                           asked_by(*who).add("environment", made.environment));
  }
  co_return Made{parts_.registry.view_of(*lock.row()), is_new};
}

Task<Result<ConversationView>> Conversations::find(Who who, std::string id) {
  CARREL_CO_TRY(const Conversation row, co_await parts_.registry.read(who, std::move(id)));
  co_return parts_.registry.view_of(row);
}

Task<Result<ConversationKey>> Conversations::key_for_shell(Who who, std::string id) {
  CARREL_CO_TRY(const ConversationView view, co_await find(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  co_return view.stored.key();
}

Task<Result<Limits>> Conversations::limits(Who who, std::string id) {
  CARREL_CO_TRY(const Conversation row, co_await parts_.registry.read(who, std::move(id)));
  const ConversationEntry* entry = parts_.registry.find_entry(row.key());
  if (entry != nullptr && entry->is_alive()) co_return entry->sandbox()->limits();
  const EnvironmentChoice named = row.environment;
  CARREL_CO_TRY(const auto chosen, co_await deps_.environments.resolve(who, named, ""));
  co_return deps_.runtime.limits_of(*chosen.environment);
}

Task<Result<std::vector<ConversationView>>> Conversations::list(Who who, Listing listing) {
  constexpr size_t kBatch = 1000;
  if (listing.in_all_tenants)
    CARREL_CO_CHECK(require_admin(*who, "list every tenant's conversations"));
  if (!listing.in_all_tenants) listing.after.tenant = who->scope.tenant;
  const std::string part_of_id = lower_case(listing.part_of_id);
  const auto is_wanted = [&](const Conversation& each) {
    return require_conversation(*who, each.id) && require_environment(*who, each.environment) &&
           lower_case(each.id).contains(part_of_id) &&
           (listing.environment.empty() || each.environment == listing.environment);
  };
  std::vector<ConversationView> views;
  for (size_t wanted = std::min(listing.limit, kBatch); views.size() < listing.limit;
       wanted = kBatch) {
    CARREL_CO_TRY(std::vector<Conversation> batch,
                  co_await queries_.list_conversations(listing.after, static_cast<int64_t>(wanted),
                                                       listing.in_all_tenants));
    CARREL_CO_CHECK(co_await deps_.placement.add_owners(&batch));
    for (const Conversation& each : batch) {
      if (!is_wanted(each) || views.size() == listing.limit) continue;
      ConversationView view = parts_.registry.view_of(each);
      if (listing.state.empty() || listing.state == state_name(view.state))
        views.push_back(std::move(view));
    }
    if (batch.size() < wanted) break;
    listing.after = batch.back().key();
  }
  // The index holds only the bookings of this daemon's own conversations.
  const auto lacks_booking = [](const ConversationView& view) {
    return is_reserved_id(view.stored.id) && !view.stored.booking;
  };
  if (std::ranges::any_of(views, lacks_booking)) {
    const std::string tenant = listing.in_all_tenants ? std::string() : who->scope.tenant;
    CARREL_CO_TRY(const auto shared, co_await parts_.bookings.read_all(tenant));
    for (ConversationView& view : views) {
      const auto found = shared.find(view.stored.id);
      if (lacks_booking(view) && found != shared.end()) view.stored.booking = found->second.booking;
    }
  }
  co_return views;
}

Task<Result<std::vector<AuditEvent>>> Conversations::events(Who who, std::string id,
                                                            EventRange range) {
  CARREL_CO_TRY(const Conversation row, co_await parts_.registry.read(who, std::move(id)));
  // Events quote commands and paths, so reading them needs the shell grant.
  CARREL_CO_CHECK(require_shell(*who));
  CARREL_CO_TRY(auto events, co_await deps_.event_log.read(row.key(), range));
  // A removal that was under way has taken the events with it, and a follower must learn of that.
  if (events.empty()) CARREL_CO_CHECK(co_await parts_.registry.read(who, row.id));
  co_return events;
}

Task<Result<Denials>> Conversations::denials(Who who, std::string id) {
  CARREL_CO_TRY(const Conversation row, co_await parts_.registry.read(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));

  CARREL_CO_TRY(Denials denials, co_await deps_.event_log.denials(row.key()));
  denials.unobserved = is_rented_disk(row.disk);
  co_return denials;
}

Task<Result<std::vector<ConnectionCount>>> Conversations::connections(Who who, std::string id) {
  CARREL_CO_TRY(const Conversation row, co_await parts_.registry.read(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  if (is_rented_disk(row.disk))
    co_return fail(Code::unenforceable,
                   "this conversation's provider does not tell what its sandbox has reached",
                   "use a provider whose network passes through the daemon");
  co_return co_await deps_.egress.counts_of(row.key());
}

Task<Result<ConversationView>> Conversations::sleep(Who who, std::string id) {
  CARREL_CO_TRY(const ConversationLock lock, co_await parts_.registry.lock(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  deps_.event_log.record(lock.key(), "sleep", asked_by(*who));
  parts_.signals.stopped.emit(lock.key(), false);
  CARREL_CO_CHECK(co_await parts_.registry.put_to_sleep(&lock, "someone put it to sleep"));
  co_return parts_.registry.view_of(*lock.row());
}

Task<Result<ConversationLock>> Conversations::lock_for_deletion(Who who, std::string id,
                                                                bool force) {
  const Claim claim{.may_be_elsewhere = true, .giving_up = who};
  co_await deps_.database.make_room();
  CARREL_CO_TRY(ConversationLock lock, co_await parts_.registry.lock(who, std::move(id), claim));
  CARREL_CO_CHECK(require_shell(*who));
  if (!force) CARREL_CO_CHECK(co_await parts_.lifecycle.check_all_is_applied(&lock));
  co_return lock;
}

Task<Result<ConversationView>> Conversations::reset(Who who, std::string id, bool force) {
  CARREL_CO_TRY(const ConversationLock lock, co_await lock_for_deletion(who, std::move(id), force));
  deps_.event_log.record(lock.key(), "reset", asked_by(*who));
  const std::string cause = "someone asked for a reset";
  const NoticeText notice_text = reset_because(cause);
  CARREL_CO_CHECK(co_await parts_.lifecycle.wipe(&lock, cause, notice_text));
  co_return parts_.registry.view_of(*lock.row());
}

Task<Result<>> Conversations::check_removal(Who who, std::string id) {
  CARREL_CO_TRY(const ConversationLock lock, co_await parts_.registry.lock(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  co_return co_await parts_.lifecycle.check_all_is_applied(&lock);
}

Task<Result<>> Conversations::remove(Who who, std::string id, bool force) {
  CARREL_CO_TRY(const ConversationLock lock, co_await lock_for_deletion(who, std::move(id), force));
  co_return co_await parts_.lifecycle.remove(&lock, "its conversation was removed", asked_by(*who));
}

Task<Result<>> Conversations::widen(std::shared_ptr<SandboxHandle> sandbox, Addition approved) {
  const std::shared_ptr<BoundaryEnforcer> enforcer = sandbox->enforcer().shared_from_this();
  std::optional<ConversationLock> lock;
  if (!sandbox->key().id.empty()) {
    CARREL_CO_TRY(ConversationLock taken, co_await parts_.registry.lock(sandbox->key()));
    lock.emplace(std::move(taken));
  }
  if (!sandbox->alive())
    co_return fail(Code::sandbox_lost, "the sandbox that asked has ended",
                   "the agent can ask again");
  CARREL_CO_CHECK(co_await enforcer->approve(approved));
  if (!lock) co_return Result<>();
  Conversation next = *lock->row();
  next.additions = enforcer->additions();
  const Result<> stored = co_await parts_.registry.save(&*lock, std::move(next));
  // The sandbox must not keep an access that its caller is about to be told was refused.
  if (!stored) enforcer->end("an approval could not be recorded");
  co_return stored;
}

Task<> Conversations::apply_revision(std::shared_ptr<const Environment> revision) {
  std::vector<std::shared_ptr<BoundaryEnforcer>> enforcers;
  for (const LiveSandbox* guest : parts_.live.all()) {
    if (guest->alive() && guest->environment().name == revision->name)
      enforcers.push_back(guest->enforcer().shared_from_this());
  }
  for (const auto& enforcer : enforcers) {
    const Result<> adopted = co_await enforcer->follow(revision);
    // A sandbox must not keep running under rules that have been withdrawn.
    if (!adopted)
      enforcer->end("its new rules could not be put in force: " + adopted.error().message);
  }
  parts_.signals.revised.emit(*revision);
}

}  // namespace carrel
