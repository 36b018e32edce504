#include "frontends/e2b/frontend.h"
#include <algorithm>
#include "frontends/e2b/authentication.h"
#include "frontends/e2b/connect.h"
#include "frontends/e2b/errors.h"
#include "frontends/http/port_hosts.h"
#include "frontends/http/relay.h"
#include "frontends/http/routing.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/conversation/template_command.h"

namespace carrel::frontends::e2b {
namespace {

// The port that E2B's daemon has in each sandbox.
constexpr std::string_view kDaemonPort = "49983";
constexpr std::string_view kInterpreterPort = "49999";

// Charged ahead, so that few surveys can wait for the database at once.
constexpr auto kWorkOfSurvey = std::chrono::milliseconds(5);

struct Refusal {
  std::string_view root;
  std::string_view what;
  std::string_view instead;
};

constexpr auto kRefusals = std::to_array<Refusal>({
    {"volumes", "volumes", "use [[mounts]] in the sandbox's environment"},
    {"volumecontent", "volumes", "use [[mounts]] in the sandbox's environment"},
    {"secrets", "E2B's secrets",
     "use `carrel secret set`, and [[network.inject]] in the sandbox's environment"},
});

const std::vector<Route>& routes() {
  static const std::vector<Route> all = [] {
    std::vector<Route> found;
    for (const auto group : {process_routes, lifetime_routes, transfer_routes, filesystem_routes,
                             listing_routes, template_routes, snapshot_routes})
      std::ranges::copy(group(), std::back_inserter(found));
    return found;
  }();
  return all;
}

const std::vector<Route>& interpreter_routes() {
  static const std::vector<Route> all = code_routes();
  return all;
}

// Returns the path's first segment, skipping E2B's /v2 or /v3 prefix but not Carrel's /v1.
std::string_view root_of(std::string_view path) {
  if (path.starts_with("/v2/") || path.starts_with("/v3/")) path.remove_prefix(3);
  return path.starts_with('/') ? path.substr(1, path.find('/', 1) - 1) : "";
}

struct Destination {
  std::string id;
  std::string_view port;
};

// Finds the sandbox and port from a host name of the form PORT-ID.DOMAIN, or else from the routing
// headers.
std::optional<Destination> destination_of(const net::Head& head) {
  if (const auto host = http::port_host_in(head); host && is_booking_id(host->name))
    return Destination{host->name, host->port};
  const std::string_view id = head.header("e2b-sandbox-id");
  const std::string_view port = head.header("e2b-sandbox-port");
  if (id.empty()) return std::nullopt;
  return Destination{std::string(id), port.empty() ? kDaemonPort : port};
}

Result<User> user_in(const Request& r) {
  std::string name = r.query.text("username");
  const std::string_view login = r.exchange.head().header("authorization");
  if (name.empty() && lower_case(login.substr(0, 6)) == "basic ") {
    name = from_base64(trim(login.substr(6))).value_or("?");
    name.resize(std::min(name.find(':'), name.size()));
  }
  Result<User> user = name.empty() ? r.user : parse_user(name);
  if (!user) user.error().code = Code::unauthenticated;
  return user;
}

Task<Result<json::value>> read_only_message(http::Exchange* exchange) {
  MessageReader reader;
  CARREL_CO_TRY(auto first, co_await next_message(exchange, &reader, false));
  CARREL_CO_TRY(const auto second, co_await next_message(exchange, &reader, false));
  if (first && !second) co_return std::move(*first);
  co_return fail(Code::invalid_request, "this call takes exactly one message", "nothing was done");
}

class RequestDispatcher {
 public:
  RequestDispatcher(http::Exchange& exchange, Sandboxes& sandboxes, std::set<std::string>& creating)
      : request_(exchange, sandboxes, creating), exchange_(exchange) {}

  Task<> run() {
    const auto began = Clock::now();
    // Being on the local socket proves nothing here: a sandbox's ports and access tokens need a
    // Carrel token.
    exchange_.authority.reset();
    Result<> outcome = co_await handle();
    if (is_elsewhere(outcome)) outcome = co_await http::relay_if_elsewhere(&exchange_, outcome);
    const bool is_stream = style_ == Style::stream_out || style_ == Style::stream_in;
    Result<> finished = outcome;
    if (!outcome && (!exchange_.response.is_answered() || is_stream))
      finished = co_await tell(outcome.error());
    co_await exchange_.finish(finished);
    if (!request_.id.empty()) exchange_.path["id"] = request_.id;
    http::record_request(exchange_, operation_, outcome, Clock::now() - began);
  }

 private:
  Task<Result<>> tell(Error error) {
    // Clients compare the whole body of this error.
    if (is_signed_ && error.code == Code::unauthenticated && !exchange_.response.is_answered()) {
      const json::object body{{"code", 401}, {"message", error.message}};
      co_return co_await exchange_.response.reply(body, 401);
    }
    if (error.code == Code::sandbox_lost && request_.sandbox && !exchange_.interruption()) {
      const bool is_gone = co_await request_.sandboxes.is_gone(request_.sandbox->key());
      // The SDKs' own words for this, which their users' code looks for.
      if (is_gone)
        error = not_running(
                    "The sandbox was killed or reached its end of life while the request was in "
                    "flight.")
                    .error();
    }
    // The SDKs take a 404 to mean that the sandbox is gone, but this sandbox still exists.
    if (style_ == Style::control && error.code == Code::not_found && was_found_ &&
        request_.sandboxes.find(request_.id))
      error.code = Code::io_error;
    CARREL_CO_CHECK(
        co_await reply_with_error(&exchange_, style_, exchange_.interruption().value_or(error)));
    if (!request_.loss_being_told.empty() && !exchange_.cancellation.cancelled())
      std::ignore = co_await request_.sandboxes.acknowledge_loss(request_.who(), request_.id,
                                                                 request_.loss_being_told);
    co_return Result<>();
  }

  Handled handle() {
    const net::Head& head = exchange_.head();
    const std::optional<Destination> destination = destination_of(head);
    if (destination) request_.id = destination->id;
    CARREL_CO_CHECK(co_await request_.services().membership.catch_up());
    CARREL_CO_CHECK(co_await request_.sandboxes.locate(request_.id));
    if (const Route* route = destination && destination->port == kInterpreterPort
                                 ? match(interpreter_routes())
                                 : nullptr) {
      if (route->style == Style::open) {
        CARREL_CO_CHECK(admit_to_port(request_));
        CARREL_CO_CHECK(co_await exchange_.admit(request_.id));
      }
      co_return co_await follow(route);
    }
    if (destination && destination->port != kDaemonPort) {
      operation_ = "e2bPort";
      CARREL_CO_TRY(const uint16_t port, parse_port(destination->port));
      CARREL_CO_CHECK(admit_to_port(request_));
      CARREL_CO_CHECK(co_await exchange_.admit(request_.id));
      co_return co_await serve_port(&request_, port);
    }
    if (const Route* route = match(routes());
        route != nullptr && (!destination || route->style != Style::control))
      co_return co_await follow(route);
    co_return co_await refuse(destination.has_value());
  }

  // Also keeps the path's captures.
  const Route* match(std::span<const Route> among) {
    const net::Head& head = exchange_.head();
    for (const Route& route : among) {
      if (route.method != head.method && (route.method != "GET" || head.method != "HEAD")) continue;
      if (auto captures = http::match(route.path, http::path_in(head))) {
        exchange_.path = std::move(*captures);
        return &route;
      }
    }
    return nullptr;
  }

  Handled refuse(bool is_for_sandbox) {
    CARREL_CO_CHECK(is_for_sandbox ? admit_by_access_token(request_) : admit_by_key(request_));
    const std::string_view path = http::path_in(exchange_.head());
    const auto* known = std::ranges::find(kRefusals, root_of(path), &Refusal::root);
    const auto refusal =
        known != kRefusals.end()
            ? not_offered(known->what, std::string(known->instead))
            : not_offered(concat("the route ", quote(concat(exchange_.head().method, " ", path))),
                          "its manual's page on E2B lists what it does offer");
    co_return co_await reply_with_status(&exchange_, 501, refusal.error());
  }

  Handled follow(const Route* route) {
    style_ = route->style;
    operation_ = route->operation;
    const net::Head& head = exchange_.head();
    for (auto& [name, value] : exchange_.path) {
      const auto decoded = net::percent_decode(value, false);
      if (!decoded) co_return http::bad_escape();
      value = *decoded;
    }
    CARREL_CO_TRY(request_.query, http::read_query(route->query, http::query_in(head)));
    if (style_ == Style::control) {
      CARREL_CO_CHECK(admit_by_key(request_));
      CARREL_CO_CHECK(co_await exchange_.admit(""));
      if (exchange_.path.contains("id")) {
        request_.id = exchange_.id();
        CARREL_CO_CHECK(co_await request_.sandboxes.locate(request_.id));
        CARREL_CO_CHECK(co_await request_.sandboxes.examine(request_.who(), request_.id));
        was_found_ = true;
      } else {
        CARREL_CO_CHECK(co_await request_.sandboxes.survey(request_.who()->scope.tenant));
      }
    } else if (style_ == Style::open) {
      co_return co_await route->handle(&request_);
    } else if (route->path == "/files" && head.header("x-access-token").empty() &&
               (request_.query.has("signature") || request_.id.empty())) {
      is_signed_ = true;
      exchange_.response.add_header("Access-Control-Allow-Origin", "*");
      CARREL_CO_CHECK(co_await find_signer());
      CARREL_CO_CHECK(co_await request_.sandboxes.locate(request_.id));
    } else {
      CARREL_CO_CHECK(admit_by_access_token(request_));
    }
    if (style_ != Style::control) CARREL_CO_CHECK(co_await exchange_.admit(request_.id));
    if (const auto booked = request_.sandboxes.find(request_.id))
      request_.user = default_user(*booked->booking);
    // The signature covers the query's user, and no header.
    if (style_ != Style::control && (!request_.is_third_party || request_.query.has("username"))) {
      CARREL_CO_TRY(request_.user, user_in(request_));
    }
    CARREL_CO_CHECK(co_await read_body(route));
    if (exchange_.interruption()) co_return std::unexpected(*exchange_.interruption());
    co_return co_await route->handle(&request_);
  }

  // A signed URL need not name its sandbox, and then every booking must be tried. Anyone can send
  // one, so those that fail are paid for out of the strangers' share.
  Handled find_signer() {
    if (!request_.id.empty() || !is_signature(request_.query.text("signature")))
      co_return admit_by_signature(request_);
    Budgets& budgets = request_.services().budgets;
    CARREL_CO_CHECK(co_await budgets.pace_strangers());
    const auto began = Clock::now();
    Result<> admitted = admit_by_signature(request_);
    budgets.charge_strangers(admitted ? Clock::duration() : Clock::now() - began);
    if (!request_.services().membership.is_shared() ||
        request_.sandboxes.all().contains(request_.id))
      co_return admitted;
    // What an earlier survey found of other nodes' sandboxes may no longer hold.
    request_.id.clear();
    exchange_.authority.reset();
    const auto asked = Clock::now();
    budgets.charge_strangers(kWorkOfSurvey);
    CARREL_CO_CHECK(co_await request_.sandboxes.survey(""));
    admitted = admit_by_signature(request_);
    if (!admitted) budgets.charge_strangers(Clock::now() - asked);
    co_return admitted;
  }

  Handled read_body(const Route* route) {
    if (style_ == Style::plain) co_return Result<>();
    const std::string_view type = style_ == Style::unary ? http::kJsonType : kStreamType;
    if (style_ != Style::control && !exchange_.head().lists("content-type", type))
      co_return not_offered("Connect calls in protobuf, or gRPC", concat("send ", type));
    if (style_ == Style::stream_in) co_return Result<>();
    Task<Result<json::value>> reading =
        style_ == Style::stream_out ? read_only_message(&exchange_) : exchange_.request.read_json();
    CARREL_CO_TRY(json::value body, co_await std::move(reading));
    CARREL_CO_TRY(request_.body, Arguments::check("the body", route->fields, std::move(body)));
    co_return Result<>();
  }

  Request request_;
  http::Exchange& exchange_;
  Style style_ = Style::plain;
  std::string_view operation_ = "e2bNone";
  bool was_found_ = false;
  bool is_signed_ = false;
};

}  // namespace

bool Frontend::takes(const net::Head& head) {
  const std::string_view root = root_of(http::path_in(head));
  if (root != "v1" && (std::ranges::count(kRefusals, root, &Refusal::root) > 0 ||
                       std::ranges::any_of(routes(), [&](const Route& each) {
                         return root_of(each.path) == root;
                       })))
    return true;
  return destination_of(head).has_value();
}

Task<> Frontend::serve(http::Exchange* exchange) {
  RequestDispatcher dispatcher(*exchange, exchange->services().sandboxes, creating_);
  co_await dispatcher.run();
}

}  // namespace carrel::frontends::e2b
