#include "frontends/http/dispatch.h"

#include <algorithm>

#include "frontends/e2b/key_spelling.h"
#include "frontends/http/relay.h"
#include "frontends/http/routing.h"
#include "lib/base/text.h"

namespace carrel::frontends::http {
namespace {

std::string_view token_of(const net::Head& head) {
  const std::string_view header = head.header("authorization");
  if (lower_case(header.substr(0, 7)) == "bearer ") return trim(header.substr(7));
  for (const std::string_view protocol : split(head.header("sec-websocket-protocol"), ',')) {
    if (trim(protocol).starts_with(kBearerProtocol))
      return trim(protocol).substr(kBearerProtocol.size());
  }
  return {};
}

// A token is honoured on the local socket too, so that a proxy in front of the socket can narrow
// the owner's authority.
Result<> authenticate(Exchange& exchange) {
  const std::string_view token = token_of(exchange.head());
  // An empty or malformed token must not count as no token, which would give the owner's authority.
  const bool offers_one = std::ranges::any_of(exchange.head().headers, [](const auto& header) {
    return header.first == "authorization" ||
           (header.first == "sec-websocket-protocol" && header.second.contains(kBearerProtocol));
  });
  if (const std::string_view as = exchange.head().header(cluster::kOnBehalfHeader);
      !offers_one && exchange.origin == Origin::node && !as.empty()) {
    CARREL_TRY(exchange.authority, as == cluster::kOnBehalfOfOwner
                                       ? owner_authority()
                                       : exchange.services().tokens.authority_of(std::string(as)));
  }
  if (!offers_one && exchange.authority) return {};
  exchange.authority.reset();
  if (token.empty()) {
    return fail(Code::unauthenticated, "the request has no token",
                "send the header `Authorization: Bearer TOKEN`; `carrel token create` makes one");
  }
  CARREL_TRY(exchange.authority, exchange.services().tokens.authenticate(e2b::as_token(token)));
  return {};
}

class Dispatcher {
 public:
  explicit Dispatcher(Exchange& exchange) : exchange_(exchange), path_(path_in(exchange.head())) {
    const std::string& method = exchange.head().method;
    for (const Route& each : all_routes()) {
      auto captures = match(each.path, path_);
      if (!captures) continue;
      other_methods_.push_back(each.method);
      if (each.method != method && each.method != "*" &&
          (each.method != "GET" || method != "HEAD" || !each.streams.empty()))
        continue;
      route_ = &each;
      exchange.path = std::move(*captures);
      break;
    }
  }

  Task<> run() {
    const auto began = Clock::now();
    Result<> outcome = co_await handle();
    if (is_elsewhere(outcome)) outcome = co_await relay_if_elsewhere(&exchange_, outcome);
    co_await exchange_.finish(outcome);
    record_request(exchange_, route_ != nullptr ? route_->operation : "none", outcome,
                   Clock::now() - began);
  }

 private:
  std::unexpected<Error> no_route() const {
    if (other_methods_.empty()) {
      return fail(Code::not_found, concat("there is no route ", quote(path_)),
                  "see /openapi.json; an id with a / in it needs %2F");
    }
    exchange_.response.refuse_method(join(other_methods_, ", "));
    return fail(Code::invalid_request,
                concat("this route does not take ", quote(exchange_.head().method)),
                "use " + join(other_methods_, " or "));
  }

  // The checks are ordered so that a caller learns nothing about what it may not see, and is
  // refused before its body is read.
  Handled handle() {
    // Routes that describe only this daemon must work without the database.
    const bool is_own = route_ != nullptr && route_->method == "GET" &&
                        (route_->needs == Needs::nothing || route_->operation == "metrics");
    if (!is_own) CARREL_CO_CHECK(co_await exchange_.services().membership.catch_up());
    if (route_ == nullptr || route_->needs != Needs::nothing)
      CARREL_CO_CHECK(authenticate(exchange_));
    if (route_ == nullptr) co_return no_route();
    const bool passes_through = route_->method == "*";
    for (auto& [name, value] : exchange_.path) {
      if (passes_through && name == "path") continue;
      const auto decoded = net::percent_decode(value, false);
      if (!decoded) co_return bad_escape();
      value = *decoded;
    }
    Result<Arguments> query;
    if (!passes_through && route_->needs != Needs::nothing)
      query = read_query(route_->whole_query(), query_in(exchange_.head()));
    if (query && query->has("tenant"))
      CARREL_CO_CHECK(enter_tenant(exchange_.authority.value(), query->text("tenant")));
    if (route_->needs != Needs::nothing) {
      const std::string conversation = exchange_.path.contains("id") ? exchange_.id() : "";
      CARREL_CO_CHECK(co_await exchange_.admit(conversation));
    }
    if (exchange_.path.contains("id") && !route_->makes_conversation) {
      const auto found = co_await exchange_.conversations().find(exchange_.who(), exchange_.id());
      if (!found && !(route_->gives_up_files && found.error().code == Code::node_unavailable))
        co_return std::unexpected(found.error());
    }
    if (route_->needs == Needs::admin)
      CARREL_CO_CHECK(require_admin(*exchange_.who(), "use this route"));
    if (route_->needs == Needs::shell) CARREL_CO_CHECK(require_shell(*exchange_.who()));
    CARREL_CO_TRY(exchange_.query, std::move(query));
    if (route_->takes.empty() && route_->needs != Needs::nothing) {
      CARREL_CO_TRY(json::value body, co_await exchange_.request.read_json());
      CARREL_CO_TRY(exchange_.body, Arguments::check("the body", route_->fields, std::move(body)));
    }
    if (exchange_.interruption()) co_return std::unexpected(*exchange_.interruption());
    co_return co_await route_->handle(&exchange_);
  }

  Exchange& exchange_;
  std::string_view path_;
  const Route* route_ = nullptr;
  std::vector<std::string_view> other_methods_;
};

}  // namespace

std::vector<Parameter> Route::whole_query() const {
  std::vector<Parameter> all(query.begin(), query.end());
  if (method != "*" && path.contains("{id}")) all.push_back(kTenantParameter);
  return all;
}

const std::vector<Route>& all_routes() {
  static const std::vector<Route> routes = [] {
    std::vector<Route> all;
    for (const auto group : {sandbox_routes, code_routes, conversation_routes, terminal_routes,
                             port_routes, mcp_routes, tool_routes, turn_routes, operation_routes,
                             environment_routes, image_routes, token_routes, service_routes,
                             inspection_routes, log_routes, console_routes, node_routes}) {
      std::ranges::copy(group(), std::back_inserter(all));
    }
    return all;
  }();
  return routes;
}

Task<> dispatch(Exchange* exchange) {
  Dispatcher dispatcher(*exchange);
  co_await dispatcher.run();
}

}  // namespace carrel::frontends::http
