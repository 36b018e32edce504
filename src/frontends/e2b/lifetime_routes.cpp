// Routes that create, pause, resume, fork and kill a sandbox, or change its timeout or network.
#include <algorithm>
#include "frontends/e2b/errors.h"
#include "frontends/e2b/shapes.h"
#include "frontends/e2b/templates.h"
#include "frontends/e2b/terms.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"

namespace carrel::frontends::e2b {
namespace {

constexpr uint64_t kUsualSeconds = 300;
constexpr uint64_t kOlderUsualSeconds = 15;

constexpr Parameter kMemory{"memory", Parameter::Type::boolean, false,
                            "False does without the processes."};
constexpr std::array kConnectFields{kTimeout, kMemory};
constexpr std::array kTimeoutFields{
    Parameter{kTimeout.name, kTimeout.type, true, kTimeout.description}};
constexpr std::array kPauseFields{kMemory};
constexpr std::array kForkFields{
    kTimeout, Parameter{"count", Parameter::Type::integer, false, "How many copies.", 1, 20}};

bool keeps_processes(const Request& r) { return !r.body.has("memory") || r.body.flag("memory"); }

Task<Result<Booked>> book(Request* r, Booking terms) {
  CARREL_CO_TRY(const Template found, co_await find_template(r, terms.template_name));
  CARREL_CO_CHECK(apply_template(found, terms));
  if (!found.snapshot && r->services().membership.is_shared() &&
      r->exchange.origin != Origin::node) {
    CARREL_CO_TRY(const Node node, co_await r->services().membership.place());
    if (node.id != r->services().membership.self().id) co_return owned_by(node);
  }
  if (!found.snapshot)
    co_return co_await r->sandboxes.book(r->who(), found.environment, std::move(terms));
  co_return co_await r->sandboxes.book_copy(r->who(), *found.snapshot, std::move(terms));
}

// The sandbox that an earlier request with this idempotency key made, if it is still there.
Result<std::optional<Booked>> made_before(const Request& r, const Booking& terms) {
  if (terms.request_key.empty()) return std::nullopt;
  if (terms.request_key.size() > 255 ||
      terms.request_key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") !=
          std::string::npos)
    return fail(Code::invalid_request, "the Idempotency-Key is malformed",
                "use up to 255 lower-case letters, digits and hyphens");
  if (r.creating.contains(concat(r.who()->scope.tenant, " ", terms.request_key)))
    return fail(Code::conflict, "a request with this Idempotency-Key is under way",
                "repeat it in a moment");
  std::optional<Booked> made = r.sandboxes.made_with(*r.who(), terms.request_key);
  if (!made || made->booking->request_hash == terms.request_hash) return made;
  return fail(Code::conflict, "this Idempotency-Key was used for another request", "use a new one");
}

Handled create(Request* r) {
  const net::Head& head = r->exchange.head();
  const bool is_older = !head.target.starts_with("/v2/");
  CARREL_CO_TRY(Booking terms, read_terms(r->body, is_older ? kOlderUsualSeconds : kUsualSeconds));
  // SDKs that use the older route send allow_internet_access even if their user did not set it.
  if (is_older) terms.narrowing.needs_network = false;
  terms.request_key = head.header("idempotency-key");
  if (!terms.request_key.empty()) {
    std::string asked;
    for (const Parameter& field : new_sandbox_fields())
      asked += json_text(r->body.value(field.name)) + "\n";
    CARREL_CO_TRY(terms.request_hash, co_await r->sandboxes.fingerprint(std::move(asked)));
  }
  CARREL_CO_TRY(std::optional<Booked> booked, made_before(*r, terms));
  if (!booked && !terms.request_key.empty()) {
    CARREL_CO_CHECK(
        co_await r->sandboxes.locate_request(r->who()->scope.tenant, terms.request_key));
    // Another request may have begun meanwhile.
    CARREL_CO_TRY(booked, made_before(*r, terms));
  }
  if (booked) {
    CARREL_CO_CHECK(co_await r->sandboxes.locate(booked->key.id));
    CARREL_CO_CHECK(co_await r->sandboxes.acknowledge_loss(r->who(), booked->key.id, ""));
  } else {
    const std::string claim = concat(r->who()->scope.tenant, " ", terms.request_key);
    r->creating.insert(claim);
    const AtExit done([&] { r->creating.erase(claim); });
    CARREL_CO_TRY(booked, co_await book(r, std::move(terms)));
  }
  r->id = booked->key.id;
  // The client has gone without learning the id, and has no idempotency key to ask again with.
  // Remove the sandbox, because one that pauses at its timeout would stay forever.
  if (r->exchange.cancellation.cancelled() && booked->booking->request_key.empty()) {
    std::ignore = co_await r->exchange.conversations().remove(r->who(), r->id, true);
    co_return r->exchange.cancellation.check();
  }
  co_return co_await r->exchange.response.reply(sandbox_json(*r, *booked), 201);
}

Handled connect(Request* r) {
  CARREL_CO_TRY(const int64_t term_ms, read_term_ms(r->body, kUsualSeconds));
  CARREL_CO_TRY(const Booked before, co_await r->sandboxes.examine(r->who(), r->id));
  CARREL_CO_TRY(const Booked booked,
                co_await r->sandboxes.rejoin(r->who(), r->id, term_ms, !keeps_processes(*r)));
  CARREL_CO_CHECK(r->check_no_loss(*booked.booking));
  co_return co_await r->exchange.response.reply(sandbox_json(*r, booked),
                                                before.booking->is_paused() ? 201 : 200);
}

Handled resume(Request* r) {
  CARREL_CO_TRY(const Booked booked, co_await r->sandboxes.examine(r->who(), r->id));
  if (booked.booking->is_paused()) co_return co_await connect(r);
  co_return fail(Code::conflict, "the sandbox is running already");
}

Handled kill(Request* r) {
  CARREL_CO_CHECK(co_await r->exchange.conversations().remove(r->who(), r->id, true));
  co_return co_await r->exchange.response.reply_empty();
}

Handled set_timeout(Request* r) {
  const auto term_ms = static_cast<int64_t>(r->body.number("timeout", 0) * 1000);
  CARREL_CO_CHECK(co_await r->sandboxes.end_after(r->who(), r->id, term_ms));
  co_return co_await r->exchange.response.reply_empty();
}

Handled pause(Request* r) {
  Result<bool> paused = co_await r->sandboxes.pause(r->who(), r->id, keeps_processes(*r));
  // On this route the SDKs take any 409 to mean that the sandbox is already paused.
  if (!paused && http::http_status(paused.error().code) == 409)
    paused.error().code = Code::io_error;
  CARREL_CO_CHECK(paused);
  if (!*paused) co_return fail(Code::conflict, "the sandbox is paused already");
  co_return co_await r->exchange.response.reply_empty();
}

Handled update_network(Request* r) {
  CARREL_CO_TRY(Narrowing narrowing, read_narrowing(r->body, r->body));
  CARREL_CO_CHECK(co_await r->sandboxes.narrow(r->who(), r->id, std::move(narrowing)));
  co_return co_await r->exchange.response.reply_empty();
}

Handled fork(Request* r) {
  CARREL_CO_TRY(const Booked source, co_await r->sandboxes.examine(r->who(), r->id));
  CARREL_CO_CHECK(r->check_no_loss(*source.booking));
  Booking terms = *source.booking;
  terms.state = Booking::State::running;
  terms.request_key = terms.request_hash = "";
  CARREL_CO_TRY(terms.term_ms, read_term_ms(r->body, kUsualSeconds));
  json::array copies;
  std::vector<std::string> made;
  while (copies.size() < r->body.number("count", 1) && !r->exchange.cancellation.cancelled()) {
    const Result<Booked> copy = co_await r->sandboxes.book_copy(r->who(), source, terms);
    if (copies.empty()) CARREL_CO_CHECK(copy);
    json::object& entry = copies.emplace_back(json::object()).get_object();
    if (copy) made.push_back(copy->key.id);
    if (copy) entry["sandbox"] = sandbox_json(*r, *copy);
    if (!copy) entry["error"] = error_body(copy.error());
  }
  if (r->exchange.cancellation.cancelled()) {
    for (const std::string& id : made)
      std::ignore = co_await r->exchange.conversations().remove(r->who(), id, true);
  }
  CARREL_CO_CHECK(r->exchange.cancellation.check());
  co_return co_await r->exchange.response.reply(copies, 201);
}

}  // namespace

std::vector<Route> lifetime_routes() {
  const auto post = [](std::string_view path, std::string_view operation, Parameters fields,
                       Handled (*handle)(Request*)) {
    return Route{
        .method = "POST", .path = path, .operation = operation, .fields = fields, .handle = handle};
  };
  return {
      post("/v2/sandboxes", "e2bCreate", new_sandbox_fields(), create),
      post("/sandboxes", "e2bCreate", new_sandbox_fields(), create),
      {.method = "DELETE", .path = "/sandboxes/{id}", .operation = "e2bKill", .handle = kill},
      post("/v2/sandboxes/{id}/connect", "e2bConnect", kConnectFields, connect),
      post("/sandboxes/{id}/connect", "e2bConnect", kConnectFields, connect),
      post("/sandboxes/{id}/resume", "e2bConnect", kConnectFields, resume),
      post("/sandboxes/{id}/timeout", "e2bSetTimeout", kTimeoutFields, set_timeout),
      post("/sandboxes/{id}/pause", "e2bPause", kPauseFields, pause),
      post("/sandboxes/{id}/fork", "e2bFork", kForkFields, fork),
      {.method = "PUT",
       .path = "/sandboxes/{id}/network",
       .operation = "e2bUpdateNetwork",
       .fields = network_fields(),
       .handle = update_network},
  };
}

}  // namespace carrel::frontends::e2b
