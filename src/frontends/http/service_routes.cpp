// Routes about the server itself.
#include "frontends/cli/frontend.h"
#include "frontends/http/route.h"
#include "lib/base/scope.h"
#include "protocol/daemon_calls.h"

namespace carrel::frontends::http {
namespace {

constexpr Metric kLive{"carrel_sandboxes", "Live sandboxes, without the pool."};
constexpr Metric kPooled{"carrel_pooled_sandboxes", "Blank sandboxes that wait for a caller."};

constexpr Metric kLeased{"carrel_lease_held",
                         "1 while this node has its lease, and so may run sandboxes."};

constexpr Metric kUnsaved{"carrel_unsaved_conversations",
                          "Those whose files wait for their upload to the bucket."};

Handled health(Exchange* x) { return x->response.reply_text("{\"status\":\"ok\"}\n", kJsonType); }

Handled openapi(Exchange* x) {
  static const std::string document = openapi_document();
  return x->response.reply_text(document, kJsonType);
}

Handled metrics(Exchange* x) {
  // Metrics cover every tenant, but a scraper should not need an admin's token.
  const Scope& scope = x->who()->scope;
  if (scope.tenant != kDefaultTenant || scope.conversation)
    CARREL_CO_CHECK(
        require_admin(*x->who(), "read metrics with a tenant's or a conversation's token"));
  const std::string text =
      Metrics::gauge_text(kLive, x->services().live.count()) +
      Metrics::gauge_text(kPooled, x->services().runtime.pooled()) +
      Metrics::gauge_text(kLeased, x->services().membership.check_lease() ? 1 : 0) +
      Metrics::gauge_text(kUnsaved, x->services().backups.unsaved()) + x->services().metrics.text();
  co_return co_await x->response.reply_text(text, "text/plain; version=0.0.4; charset=utf-8");
}

Handled tunnel(Exchange* x) {
  CARREL_CO_TRY(SocketPair pair, make_bulk_socket_pair());
  CARREL_CO_TRY(const auto client, co_await x->response.upgrade());
  const auto link = x->shared().cli.adopt(std::move(pair.theirs), *x->who(), x->origin,
                                          [x] { x->is_lasting = true; });
  const auto end_calls = [x, link] {
    link->refuse_all(x->interruption().value_or(Error{Code::io_error, "the caller has gone", ""}));
  };
  x->cancellation.when_cancelled(end_calls);
  const AtExit end_with_us(end_calls);
  Loop& loop = x->services().loop;
  co_await net::bridge(&loop, client, std::make_shared<net::Socket>(loop, std::move(pair.ours)));
  co_return Result<>();
}

}  // namespace

std::vector<Route> service_routes() {
  return {
      {.method = "GET",
       .path = "/healthz",
       .operation = "health",
       .summary = "Say that the daemon answers.",
       .needs = Needs::nothing,
       .gives = "Health",
       .handle = health},
      {.method = "GET",
       .path = "/openapi.json",
       .operation = "openapi",
       .summary = "This document.",
       .needs = Needs::nothing,
       .gives = kJsonType,
       .handle = openapi},
      {.method = "GET",
       .path = "/metrics",
       .operation = "metrics",
       .summary = "Prometheus metrics, for an admin, or a token of the tenant `default` that is "
                  "not tied to a conversation.",
       .gives = "text/plain",
       .handle = metrics},
      {.method = "GET",
       .path = wire::kCliRoute,
       .operation = "cli",
       .summary = "The WebSocket that the carrel command uses under CARREL_URL. What it carries is "
                  "not a public protocol.",
       .statuses = "101",
       .handle = tunnel},
  };
}

}  // namespace carrel::frontends::http
