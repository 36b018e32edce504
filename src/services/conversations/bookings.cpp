#include "services/conversations/bookings.h"
#include <algorithm>
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "protocol/codec.h"
#include "services/conversations/turn.h"

namespace carrel {
namespace {

constexpr const char* kBookingSecret = ".bookings";
constexpr size_t kHeaviestTenant = size_t{64} << 20U;

// This is stored, as the protocol encodes it.
struct Confidences {
  struct Header {
    HostRule host;
    NamedText line;
    CARREL_FIELDS(host, line)
  };
  std::vector<NamedText> variables;
  std::vector<Header> headers;
  CARREL_FIELDS(variables, headers)
};

void seal_booking(Booking& booking, const std::string& key) {
  Confidences confidences{booking.variables};
  for (const Injection& each : booking.narrowing.inject)
    confidences.headers.push_back({each.host, {each.header, each.value}});
  const bool has_any = !confidences.variables.empty() || !confidences.headers.empty();
  booking.sealed =
      has_any ? to_base64(seal(keyed_hash(key, "seal"), wire::encode(confidences), "")) : "";
}

void unseal_booking(Booking& booking, const std::string& key) {
  if (booking.sealed.empty()) return;
  const auto plain = unseal(keyed_hash(key, "seal"), from_base64(booking.sealed).value_or(""), "");
  const auto confidences = wire::decode<Confidences>(plain.value_or(""));
  booking.is_unreadable = !confidences;
  if (!confidences) return;
  booking.variables = confidences->variables;
  for (const auto& [host, line] : confidences->headers)
    booking.narrowing.inject.push_back({host, line.name, line.value, true});
}

Result<> check_term(int64_t term_ms, const Lifetime& lifetime) {
  if (term_ms <= lifetime.reset_after.count()) return {};
  return fail(Code::invalid_request,
              concat("the timeout is longer than the environment's reset_after, which is ",
                     format_duration(lifetime.reset_after)),
              "give a shorter one, and renew it with setTimeout");
}

Booked booked_from(const Conversation& stored) {
  return {stored.key(), stored.environment, stored.booking};
}

}  // namespace

Booked Bookings::unsealed(const std::string& id, db::StoredBooking stored) const {
  unseal_booking(stored.booking, key_);
  return {{stored.tenant, id},
          stored.environment,
          std::make_shared<Booking>(std::move(stored.booking))};
}

Task<Result<>> Bookings::open() {
  key_ = secrets_.find_own(kBookingSecret).value_or("");
  if (conversations_.membership_.is_shared()) std::ignore = co_await make_key();
  conversations_.load_booking_ = [this](std::string id) { return load(std::move(id)); };
  CARREL_CO_TRY(auto stored, co_await store_.load_bookings());
  for (auto& [id, each] : stored) conversations_.booked_[id] = unsealed(id, std::move(each));
  co_return Result<>();
}

Task<Result<>> Bookings::load(std::string id) {
  CARREL_CO_TRY(auto stored, co_await store_.find_booking(id));
  elsewhere_.erase(id);
  if (stored.contains(id)) conversations_.booked_[id] = unsealed(id, std::move(stored.at(id)));
  co_return Result<>();
}

Task<Result<>> Bookings::survey(std::string tenant) {
  if (!conversations_.membership_.is_shared()) co_return Result<>();
  std::set<std::string> own;
  for (const auto& [id, each] : all()) own.insert(id);
  CARREL_CO_TRY(auto stored, co_await store_.load_shared_bookings(tenant));
  std::erase_if(elsewhere_, [&](const auto& each) {
    return tenant.empty() || each.second.key.tenant == tenant;
  });
  for (auto& [id, each] : stored) {
    if (!own.contains(id) && !all().contains(id)) elsewhere_[id] = unsealed(id, std::move(each));
  }
  co_return Result<>();
}

Task<Result<>> Bookings::locate(std::string id) {
  if (!conversations_.membership_.is_shared() || !is_booking_id(id) || all().contains(id))
    co_return Result<>();
  CARREL_CO_TRY(const auto stored, co_await store_.find_booking(id));
  if (!stored.contains(id)) co_return Result<>();
  const ConversationKey key{stored.at(id).tenant, id};
  const Conversations::Claim claim{.may_be_elsewhere = true};
  const Result<Turn> turn = co_await conversations_.take_turn(key, claim);
  co_return turn ? Result<>() : std::unexpected(turn.error());
}

Task<Result<>> Bookings::locate_request(std::string tenant, std::string request_key) {
  if (!conversations_.membership_.is_shared()) co_return Result<>();
  // No conversation has a space in its id, so this claims a node and nothing more.
  const ConversationKey key{std::move(tenant), "request " + request_key};
  const Conversations::Claim here{.may_make = true};
  CARREL_CO_CHECK(co_await conversations_.take_turn(key, here));
  co_return Result<>();
}

Task<Result<>> Bookings::make_key() {
  const Mutex::Lock lock = co_await making_key_.lock();
  if (!key_.empty()) co_return Result<>();
  if (conversations_.membership_.is_shared()) {
    CARREL_CO_TRY(key_, secrets_.derive(kBookingSecret));
    co_return Result<>();
  }
  std::string key = to_hex(random_bytes(kSealingKeyBytes));
  CARREL_CO_CHECK(co_await secrets_.keep(kBookingSecret, key));
  key_ = std::move(key);
  co_return Result<>();
}

std::optional<Booked> Bookings::find(const std::string& id) const {
  const auto found = all().find(id);
  return found != all().end() ? std::optional(found->second) : std::nullopt;
}

std::vector<Booked> Bookings::list(const Authority& who, bool snapshots,
                                   const std::function<bool(const Booked&)>& is_wanted) const {
  std::vector<Booked> visible;
  for (const auto* known : {&all(), &elsewhere_}) {
    for (const auto& [id, each] : *known) {
      if (each.key.tenant == who.scope.tenant &&
          (each.booking->state == Booking::State::snapshot) == snapshots &&
          (!is_wanted || is_wanted(each)) && require_conversation(who, id) &&
          require_environment(who, each.environment))
        visible.push_back(each);
    }
  }
  std::ranges::sort(visible, std::greater(), [](const Booked& each) {
    return std::tie(each.booking->started_ms, each.key.id);
  });
  return visible;
}

std::string Bookings::pass_for(const std::string& id, const std::string& token, Pass kind) const {
  return token + to_hex(keyed_hash(key_, concat(kind == Pass::commands ? "commands " : "ports ", id,
                                                " ", token)));
}

std::optional<std::string> Bookings::holder_of(const std::string& id, std::string_view pass,
                                               Pass kind) const {
  std::string token(pass.substr(0, kTokenIdDigits));
  if (key_.empty() || !same_secret(pass, pass_for(id, token, kind))) return std::nullopt;
  return token;
}

Task<Result<Bookings::Turn>> Bookings::take_turn(Who who, std::string id) {
  CARREL_CO_CHECK(require_shell(*who));
  const ConversationKey key{who->scope.tenant, id};
  if (!is_booking_id(id) || !conversations_.booking_of(key)) co_return no_such_sandbox(id);
  CARREL_CO_TRY(Turn turn, co_await conversations_.take_turn(who, id, false));
  if (turn.stored() == nullptr || !turn.stored()->booking) co_return no_such_sandbox(id);
  co_return turn;
}

Task<Result<Booked>> Bookings::examine(Who who, std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  co_return booked_from(*turn.stored());
}

Task<Result<std::string>> Bookings::fingerprint(std::string request) {
  CARREL_CO_CHECK(co_await make_key());
  co_return to_hex(keyed_hash(key_, "request " + request));
}

// Those that are paused, and snapshots, count against no quota of live sandboxes.
Result<> Bookings::check_room(const std::string& tenant, const Booking& booking,
                              const std::string& replaced) const {
  size_t weight = booking.weight();
  for (const auto& [id, each] : all()) {
    if (each.key.tenant == tenant && id != replaced) weight += each.booking->weight();
  }
  if (weight <= kHeaviestTenant) return {};
  return fail(Code::too_large,
              concat("the tenant's sandboxes and snapshots are at the limit of ",
                     format_size(kHeaviestTenant), " for their variables, metadata and rules"),
              "kill paused sandboxes, or delete snapshots");
}

Task<Result<>> Bookings::settle(Who who, std::string environment, Booking* booking) {
  CARREL_CO_CHECK(require_shell(*who));
  const EnvironmentChoice named = environment;
  CARREL_CO_TRY(const auto chosen, co_await conversations_.environments_.resolve(who, named, ""));
  CARREL_CO_CHECK(check_term(booking->term_ms, chosen.environment->lifetime));
  CARREL_CO_CHECK(check_narrowing(booking->narrowing, chosen.environment->boundary.network));
  CARREL_CO_CHECK(co_await make_key());
  seal_booking(*booking, key_);
  booking->started_ms = unix_milliseconds();
  booking->end_ms = booking->started_ms + booking->term_ms;
  booking->narrowing.needs_network = false;
  booking->holders = {{who->token}};
  booking->untold_loss.clear();
  CARREL_CO_CHECK(check_room(who->scope.tenant, *booking));
  co_return Result<>();
}

Task<Result<Booked>> Bookings::book(Who who, std::string environment, Booking booking) {
  CARREL_CO_CHECK(require_conversation(*who, std::nullopt));
  CARREL_CO_CHECK(co_await settle(who, environment, &booking));
  const ConversationKey key{who->scope.tenant, booking_id(random_bytes(10), false)};
  const Conversations::Claim here{.may_make = true};
  CARREL_CO_TRY(const Turn turn, co_await conversations_.take_turn(key, here));
  const Target target{.environment = std::move(environment)};
  const auto terms = std::make_shared<const Booking>(std::move(booking));
  CARREL_CO_TRY(const auto makings, co_await conversations_.choose(who, target, nullptr, terms));
  Result<> woken = co_await conversations_.wake(who, &turn, &makings);
  if (woken) woken = co_await conversations_.catch_up(turn.slot().guest, &makings);
  const Details by = asked_by(*who);
  if (!woken && turn.stored() != nullptr)
    std::ignore = co_await conversations_.end_and_erase(&turn, "it could not be set up", by);
  CARREL_CO_CHECK(woken);
  co_return booked_from(*turn.stored());
}

Task<Result<Booked>> Bookings::copy(Who who, Booked source, Booking booking) {
  CARREL_CO_CHECK(require_conversation(*who, std::nullopt));
  if (source.booking->is_unreadable) co_return unreadable_booking();
  booking.image = source.booking->image;
  CARREL_CO_CHECK(co_await settle(who, source.environment, &booking));
  const std::string id = booking_id(random_bytes(10), booking.state == Booking::State::snapshot);
  const auto terms = std::make_shared<const Booking>(std::move(booking));
  CARREL_CO_TRY(const auto made,
                co_await conversations_.fork(who, source.key.id, id, std::nullopt, terms));
  co_return booked_from(made.stored);
}

Task<Result<Booked>> Bookings::book_copy(Who who, Booked source, Booking booking) {
  CARREL_CO_TRY(const Booked made, co_await copy(who, std::move(source), std::move(booking)));
  const Target target{.conversation = made.key.id, .must_exist = true};
  const auto sandbox = co_await conversations_.acquire(who, target);
  if (sandbox) co_return made;
  std::ignore = co_await conversations_.remove(who, made.key.id);
  co_return std::unexpected(sandbox.error());
}

Task<Result<Booked>> Bookings::snapshot(Who who, std::string id, std::string name) {
  CARREL_CO_TRY(const Booked source, co_await examine(who, id));
  const Booking terms{.state = Booking::State::snapshot,
                      .template_name = name,
                      .source = id,
                      .variables = source.booking->variables};
  CARREL_CO_TRY(const Booked made, co_await copy(who, source, terms));
  if (!name.empty()) std::ignore = co_await survey(who->scope.tenant);
  // The list has the newest first, so of two that are made at once, one stays.
  bool is_newest = true;
  for (const Booked& each : list(*who, true)) {
    if (name.empty() || each.booking->template_name != name || std::exchange(is_newest, false))
      continue;
    std::ignore = co_await conversations_.remove_anywhere(who, each.key.id);
  }
  co_return made;
}

Task<Result<Booked>> Bookings::rejoin(Who who, std::string id, int64_t term_ms, bool afresh) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, id));
  Conversations::Slot* slot = &turn.slot();
  CARREL_CO_CHECK(check_term(term_ms, turn.stored()->lifetime));
  CARREL_CO_CHECK(co_await make_key());
  const auto terms = [&]() -> const Booking& { return *turn.stored()->booking; };
  const auto has_news = [&] {
    const std::string& loss = terms().loss_for(who->token);
    return !loss.empty() && (!afresh || is_loss_of_files(loss));
  };
  if (has_news()) co_return booked_from(*turn.stored());
  const bool gives_up = afresh && (terms().is_paused() || !terms().loss_for(who->token).empty());
  if (afresh && terms().is_paused())
    CARREL_CO_CHECK(co_await conversations_.pause(who, &turn, false));
  // First, so that one which cannot be woken does not get a deadline that would remove it.
  const Target target{.conversation = id};
  CARREL_CO_CHECK(co_await conversations_.bring_up(who, &turn, target, Conversations::Use::shell));
  if (has_news()) co_return booked_from(*turn.stored());
  Booking next = after_telling(resumed(terms(), unix_milliseconds(), term_ms), who->token);
  CARREL_CO_CHECK(co_await conversations_.resume(who, &turn, std::move(next), gives_up));
  co_return booked_from(*slot->stored);
}

Task<Result<>> Bookings::acknowledge_loss(Who who, std::string id, std::string loss) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  const Booking& booking = *turn.stored()->booking;
  if (booking.loss_for(who->token) != loss) co_return Result<>();
  co_return co_await conversations_.store_booking(&turn.slot(), after_telling(booking, who->token));
}

Task<Result<>> Bookings::end_after(Who who, std::string id, int64_t term_ms) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, id));
  CARREL_CO_CHECK(check_term(term_ms, turn.stored()->lifetime));
  Booking next = *turn.stored()->booking;
  if (next.is_paused()) {
    co_return fail(Code::conflict, concat(quote(id), " is paused, and so has no timeout"),
                   "give one to Sandbox.connect, which resumes it");
  }
  next.end_ms = unix_milliseconds() + term_ms;
  co_return co_await conversations_.store_booking(&turn.slot(), std::move(next));
}

Task<Result<bool>> Bookings::pause(Who who, std::string id, bool keeps_processes) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  if (turn.stored()->booking->is_paused()) co_return false;
  CARREL_CO_CHECK(co_await conversations_.pause(who, &turn, keeps_processes));
  co_return true;
}

Task<Result<>> Bookings::narrow(Who who, std::string id, Narrowing narrowing) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, id));
  const Target target;
  CARREL_CO_TRY(const auto makings, co_await conversations_.choose(who, target, turn.stored()));
  CARREL_CO_CHECK(check_narrowing(narrowing, makings.chosen.environment->boundary.network));
  CARREL_CO_CHECK(co_await make_key());
  Booking next = *turn.stored()->booking;
  narrowing.needs_network = false;
  next.narrowing = narrowing;
  seal_booking(next, key_);
  CARREL_CO_CHECK(check_room(turn.key().tenant, next, id));
  Conversation changed = *turn.stored();
  changed.booking = std::make_shared<Booking>(std::move(next));
  if (!narrowing.shut.empty()) changed.additions = without_hosts(changed.additions);
  CARREL_CO_CHECK(co_await conversations_.store_change(&turn.slot(), std::move(changed)));
  conversations_.event_log_.record(turn.key(), "narrowed",
                                   asked_by(*who)
                                       .add("denied", join(narrowing.shut, " "))
                                       .add("allowed", join(narrowing.spared, " ")));
  if (!turn.slot().running()) co_return Result<>();
  const std::shared_ptr<BoundaryEnforcer> enforcer =
      turn.slot().guest->enforcer().shared_from_this();
  const Result<> adopted =
      co_await enforcer->narrow(std::move(narrowing), turn.stored()->additions);
  // It must not go on under rules that have been withdrawn.
  if (!adopted)
    enforcer->end("its new rules could not be put in force: " + adopted.error().message);
  co_return adopted;
}

}  // namespace carrel
