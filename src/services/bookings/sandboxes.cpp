#include "services/bookings/sandboxes.h"

#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "services/conversations/sealed_fields.h"

namespace carrel::bookings {
namespace {

constexpr size_t kHeaviestTenant = size_t{64} << 20U;

Result<> check_term(int64_t term_ms, const Lifetime& lifetime) {
  if (term_ms <= lifetime.reset_after.count()) return {};
  return fail(Code::invalid_request,
              concat("the timeout is longer than the environment's reset_after, which is ",
                     format_duration(lifetime.reset_after)),
              "give a shorter one, and renew it with setTimeout");
}

bool is_visible(const Authority& who, const Booked& booked, bool as_snapshot) {
  return booked.key.tenant == who.scope.tenant &&
         (booked.booking->state == Booking::State::snapshot) == as_snapshot &&
         require_conversation(who, booked.key.id) && require_environment(who, booked.environment);
}

Booked booked_from(const Conversation& stored) {
  return {stored.key(), stored.environment, stored.booking};
}

}  // namespace

Task<Result<>> Sandboxes::survey(std::string tenant) {
  if (!membership_.is_shared()) co_return Result<>();
  std::set<std::string> own;
  for (const auto& [id, each] : all()) own.insert(id);
  CARREL_CO_TRY(auto stored, co_await core_.bookings.read_all(tenant));
  std::erase_if(elsewhere_, [&](const auto& each) {
    return tenant.empty() || each.second.key.tenant == tenant;
  });
  for (auto& [id, each] : stored) {
    if (!own.contains(id) && !all().contains(id)) elsewhere_[id] = std::move(each);
  }
  co_return Result<>();
}

Task<Result<>> Sandboxes::locate(std::string id) {
  if (!membership_.is_shared() || !is_booking_id(id) || all().contains(id)) co_return Result<>();
  CARREL_CO_TRY(const auto stored, co_await core_.bookings.read(id));
  if (!stored) co_return Result<>();

  const Claim claim{.may_be_elsewhere = true};
  const Result<ConversationLock> lock = co_await core_.registry.lock(stored->key, claim);
  co_return lock ? Result<>() : std::unexpected(lock.error());
}

Task<Result<>> Sandboxes::locate_request(std::string tenant, std::string request_key) {
  if (!membership_.is_shared()) co_return Result<>();
  // No conversation has a space in its id, so this claims a node and nothing more.
  const ConversationKey key{std::move(tenant), "request " + request_key};
  const Claim here{.may_make = true};
  CARREL_CO_CHECK(co_await core_.registry.lock(key, here));
  co_return Result<>();
}

std::vector<Booked> Sandboxes::list(const Authority& who, bool snapshots,
                                    const std::function<bool(const Booked&)>& is_wanted) const {
  return select(who, snapshots, [&](const Booked& each) {
    return !each.booking->is_hidden() && (!is_wanted || is_wanted(each));
  });
}

std::vector<Booked> Sandboxes::hidden_snapshots(const Authority& who) const {
  return select(who, true, [](const Booked& each) { return each.booking->is_hidden(); });
}

std::vector<Booked> Sandboxes::select(const Authority& who, bool snapshots,
                                      const std::function<bool(const Booked&)>& is_wanted) const {
  std::vector<Booked> visible;
  for (const auto* known : {&all(), &elsewhere_}) {
    for (const auto& [id, each] : *known) {
      // A sandbox may have moved here since the last survey.
      if (known == &elsewhere_ && all().contains(id)) continue;
      if (is_visible(who, each, snapshots) && is_wanted(each)) visible.push_back(each);
    }
  }
  std::ranges::sort(visible, std::greater(), [](const Booked& each) {
    return std::tie(each.booking->started_ms, each.key.id);
  });
  return visible;
}

std::optional<Booked> Sandboxes::made_with(const Authority& who,
                                           const std::string& request_key) const {
  for (const std::string& id : core_.bookings.made_with(request_key)) {
    if (is_visible(who, all().at(id), false)) return all().at(id);
  }
  for (const auto& [id, each] : elsewhere_) {
    if (each.booking->request_key == request_key && is_visible(who, each, false)) return each;
  }
  return std::nullopt;
}

// An access token is a Carrel token's id and an HMAC over that id and the sandbox's, so no access
// token needs to be stored.
std::string Sandboxes::access_token_for(const std::string& id, const std::string& token,
                                        AccessToken kind) const {
  return token + to_hex(keyed_hash(core_.bookings.key(),
                                   concat(kind == AccessToken::commands ? "commands " : "ports ",
                                          id, " ", token)));
}

std::optional<std::string> Sandboxes::holder_of(const std::string& id,
                                                std::string_view access_token,
                                                AccessToken kind) const {
  std::string token(access_token.substr(0, kTokenIdDigits));
  if (core_.bookings.key().empty() || !same_secret(access_token, access_token_for(id, token, kind)))
    return std::nullopt;
  return token;
}

Result<> Sandboxes::check_access(const Authority& who, const std::string& id) const {
  CARREL_CHECK(require_shell(who));
  return is_booking_id(id) && core_.bookings.of({who.scope.tenant, id}) ? Result<>()
                                                                        : no_such_sandbox(id);
}

Task<Result<ConversationLock>> Sandboxes::lock_sandbox(Who who, std::string id) {
  CARREL_CO_CHECK(check_access(*who, id));
  co_return co_await core_.registry.lock(who, std::move(id));
}

Task<Result<Booked>> Sandboxes::examine(Who who, std::string id) {
  CARREL_CO_CHECK(check_access(*who, id));
  CARREL_CO_TRY(const Conversation row, co_await core_.registry.read(who, id));
  const auto has_loss = [](const NamedText& holder) { return !holder.value.empty(); };
  if (row.booking->untold_loss.empty() && std::ranges::none_of(row.booking->holders, has_loss))
    co_return booked_from(row);
  // The caller may just have been told of that loss, with the acknowledgement still being stored.
  CARREL_CO_TRY(const ConversationLock lock, co_await lock_sandbox(who, std::move(id)));
  co_return booked_from(*lock.row());
}

Task<bool> Sandboxes::is_gone(ConversationKey key) {
  std::ignore = co_await core_.registry.lock(key);
  co_return !core_.bookings.of(key);
}

Task<Result<std::string>> Sandboxes::fingerprint(std::string request) {
  CARREL_CO_CHECK(co_await core_.bookings.make_key());
  co_return to_hex(keyed_hash(core_.bookings.key(), "request " + request));
}

// Limits the stored data of a tenant's bookings, because paused sandboxes and snapshots do not
// count against the quota of live sandboxes.
Result<> Sandboxes::check_room(const std::string& tenant, const Booking& booking,
                               const std::string& replaced) const {
  const std::shared_ptr<const Booking> earlier = core_.bookings.of({tenant, replaced});
  const size_t weight =
      core_.bookings.weight_of(tenant) + booking.weight() - (earlier ? earlier->weight() : 0);
  if (weight <= kHeaviestTenant) return {};
  return fail(Code::too_large,
              concat("the tenant's sandboxes and snapshots are at the limit of ",
                     format_size(kHeaviestTenant), " for their variables, metadata and rules"),
              "kill paused sandboxes, or delete snapshots");
}

Task<Result<>> Sandboxes::prepare_booking(Who who, std::string environment, Booking* booking) {
  CARREL_CO_CHECK(require_shell(*who));
  const EnvironmentChoice named = environment;
  CARREL_CO_TRY(const auto chosen, co_await core_.deps.environments.resolve(who, named, ""));
  CARREL_CO_CHECK(check_term(booking->term_ms, chosen.environment->lifetime));
  CARREL_CO_CHECK(check_narrowing(booking->narrowing, chosen.environment->boundary.network));
  CARREL_CO_CHECK(co_await core_.bookings.make_key());
  seal_fields(*booking, core_.bookings.key());
  booking->started_ms = unix_milliseconds();
  booking->end_ms = booking->started_ms + booking->term_ms;
  booking->narrowing.needs_network = false;
  booking->holders = {{who->token}};
  booking->untold_loss.clear();
  CARREL_CO_CHECK(check_room(who->scope.tenant, *booking));
  co_return Result<>();
}

Task<Result<Booked>> Sandboxes::book(Who who, std::string environment, Booking booking) {
  CARREL_CO_CHECK(require_conversation(*who, std::nullopt));
  CARREL_CO_CHECK(co_await prepare_booking(who, environment, &booking));
  const ConversationKey key{who->scope.tenant, booking_id(random_bytes(10), false)};
  const Claim here{.may_make = true};
  CARREL_CO_TRY(const ConversationLock lock, co_await core_.registry.lock(key, here));
  const Target target{.environment = std::move(environment)};
  const auto terms = std::make_shared<const Booking>(std::move(booking));
  CARREL_CO_TRY(const auto spec, co_await core_.resolver.resolve(who, target, nullptr, terms));
  const auto woken = co_await core_.lifecycle.ensure_running(who, &lock, &spec);
  const Details by = asked_by(*who);
  if (!woken && lock.row() != nullptr)
    std::ignore = co_await core_.lifecycle.remove(&lock, "it could not be set up", by);
  CARREL_CO_CHECK(woken);
  co_return booked_from(*lock.row());
}

Task<Result<Booked>> Sandboxes::copy(Who who, Booked source, Booking booking) {
  CARREL_CO_CHECK(require_conversation(*who, std::nullopt));
  if (source.booking->is_unreadable) co_return unreadable_booking();
  booking.image = source.booking->image;
  CARREL_CO_CHECK(co_await prepare_booking(who, source.environment, &booking));
  const std::string id = booking_id(random_bytes(10), booking.state == Booking::State::snapshot);
  const auto terms = std::make_shared<const Booking>(std::move(booking));
  CARREL_CO_TRY(const auto made,
                co_await core_.snapshots.fork(who, source.key.id, id, std::nullopt, terms));
  co_return booked_from(made.stored);
}

Task<Result<Booked>> Sandboxes::book_copy(Who who, Booked source, Booking booking) {
  CARREL_CO_TRY(const Booked made, co_await copy(who, std::move(source), std::move(booking)));
  const Target target{.conversation = made.key.id, .must_exist = true};
  const auto sandbox = co_await core_.conversations.acquire(who, target);
  if (sandbox) co_return made;
  std::ignore = co_await core_.conversations.remove(who, made.key.id, true);
  co_return std::unexpected(sandbox.error());
}

Task<Result<Booked>> Sandboxes::snapshot(Who who, std::string id, std::string name) {
  CARREL_CO_TRY(const Booked source, co_await examine(who, id));
  const Booking terms{.state = Booking::State::snapshot,
                      .template_name = name,
                      .source = id,
                      .variables = source.booking->variables,
                      .settings = source.booking->settings};
  CARREL_CO_TRY(const Booked made, co_await copy(who, source, terms));
  if (!name.empty()) co_await drop_replaced(who, std::move(name));
  co_return made;
}

Task<> Sandboxes::drop_replaced(Who who, std::string name) {
  std::ignore = co_await survey(who->scope.tenant);
  const std::vector<Booked> named =
      select(*who, true, [&](const Booked& each) { return each.booking->template_name == name; });
  // The list is newest first, so if two snapshots of one name are made at once, one survives.
  for (size_t i = 1; i < named.size(); ++i) std::ignore = co_await remove(who, named[i].key.id);
}

Task<Result<Booked>> Sandboxes::rejoin(Who who, std::string id, int64_t term_ms, bool afresh) {
  CARREL_CO_TRY(const ConversationLock lock, co_await lock_sandbox(who, id));

  CARREL_CO_CHECK(check_term(term_ms, lock.row()->lifetime));
  CARREL_CO_CHECK(co_await core_.bookings.make_key());
  const auto terms = [&]() -> const Booking& { return *lock.row()->booking; };
  const auto has_news = [&] {
    const std::string& loss = terms().loss_for(who->token);
    return !loss.empty() && (!afresh || is_loss_of_files(loss));
  };
  if (has_news()) co_return booked_from(*lock.row());
  const bool gives_up = afresh && (terms().is_paused() || !terms().loss_for(who->token).empty());
  if (afresh && terms().is_paused()) CARREL_CO_CHECK(co_await core_.terms.pause(who, &lock, false));
  // Wake the sandbox first, so that one which cannot be woken does not get a deadline that would
  // remove it.
  const Target target{.conversation = id};
  CARREL_CO_TRY(const ResolvedSpec spec, co_await core_.resolver.resolve(who, target, lock.row()));
  CARREL_CO_CHECK(co_await core_.lifecycle.ensure_running(who, &lock, &spec));
  if (has_news()) co_return booked_from(*lock.row());
  Booking next = after_telling(resumed(terms(), unix_milliseconds(), term_ms), who->token);
  CARREL_CO_CHECK(co_await core_.terms.resume(who, &lock, std::move(next), gives_up));
  co_return booked_from(*lock.row());
}

Task<Result<>> Sandboxes::acknowledge_loss(Who who, std::string id, std::string loss) {
  CARREL_CO_TRY(const ConversationLock lock, co_await lock_sandbox(who, std::move(id)));
  const Booking& booking = *lock.row()->booking;
  if (booking.loss_for(who->token) != loss) co_return Result<>();
  co_return co_await core_.terms.save(&lock, after_telling(booking, who->token));
}

Task<Result<>> Sandboxes::end_after(Who who, std::string id, int64_t term_ms) {
  CARREL_CO_TRY(const ConversationLock lock, co_await lock_sandbox(who, id));
  CARREL_CO_CHECK(check_term(term_ms, lock.row()->lifetime));
  Booking next = *lock.row()->booking;
  if (next.is_paused()) {
    co_return fail(Code::conflict, concat(quote(id), " is paused, and so has no timeout"),
                   "give one to Sandbox.connect, which resumes it");
  }
  next.end_ms = unix_milliseconds() + term_ms;
  co_return co_await core_.terms.save(&lock, std::move(next));
}

Task<Result<bool>> Sandboxes::pause(Who who, std::string id, bool keeps_processes) {
  CARREL_CO_TRY(const ConversationLock lock, co_await lock_sandbox(who, std::move(id)));
  if (lock.row()->booking->is_paused()) co_return false;
  CARREL_CO_CHECK(co_await core_.terms.pause(who, &lock, keeps_processes));
  co_return true;
}

Task<Result<>> Sandboxes::narrow(Who who, std::string id, Narrowing narrowing) {
  CARREL_CO_TRY(const ConversationLock lock, co_await lock_sandbox(who, id));
  const Target target;
  CARREL_CO_TRY(const auto spec, co_await core_.resolver.resolve(who, target, lock.row()));
  CARREL_CO_CHECK(check_narrowing(narrowing, spec.chosen.environment->boundary.network));
  CARREL_CO_CHECK(co_await core_.bookings.make_key());
  Booking next = *lock.row()->booking;
  narrowing.needs_network = false;
  next.narrowing = narrowing;
  seal_fields(next, core_.bookings.key());
  CARREL_CO_CHECK(check_room(lock.key().tenant, next, id));
  Conversation changed = *lock.row();
  changed.booking = std::make_shared<Booking>(std::move(next));
  if (!narrowing.shut.empty()) changed.additions = without_hosts(changed.additions);
  CARREL_CO_CHECK(co_await core_.registry.save(&lock, std::move(changed)));
  core_.deps.event_log.record(lock.key(), "narrowed",
                              asked_by(*who)
                                  .add("denied", join(narrowing.shut, " "))
                                  .add("allowed", join(narrowing.spared, " ")));
  if (!lock.entry().is_alive()) co_return Result<>();
  const std::shared_ptr<BoundaryEnforcer> enforcer =
      lock.entry().sandbox()->enforcer().shared_from_this();
  const Result<> adopted = co_await enforcer->narrow(std::move(narrowing), lock.row()->additions);
  // The sandbox must not keep running under rules that have been withdrawn.
  if (!adopted)
    enforcer->end("its new rules could not be put in force: " + adopted.error().message);
  co_return adopted;
}

}  // namespace carrel::bookings
