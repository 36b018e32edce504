#include "frontends/http/relay.h"

#include "frontends/http/forwarding.h"
#include "lib/base/scope.h"

namespace carrel::frontends::http {

namespace {

// A body up to this size is read whole, and sent in one write with its head.
constexpr uint64_t kLargestHeldBody = uint64_t{64} << 10U;
constexpr Metric kRelayed{"carrel_relayed_requests_total",
                          "Requests that were passed on to another node."};

}  // namespace

Handled relay_if_elsewhere(Exchange* x, Result<> outcome) {
  if (!is_elsewhere(outcome) || x->response.is_answered()) co_return outcome;
  if (x->origin == Origin::node)
    co_return node_unavailable("the conversation has just moved to another node");
  const std::string address = outcome.error().message;
  const net::Head& head = x->head();
  if (!x->request.held_body() && !head.chunked &&
      head.content_length.value_or(0) <= kLargestHeldBody)
    CARREL_CO_CHECK(co_await x->request.read_text(kLargestHeldBody, "the body"));
  cluster::Peers& peers = x->services().membership.peers();
  CARREL_CO_TRY(const auto node, co_await peers.connect(address));
  x->services().metrics.count(kRelayed, R"(door="http")");
  x->is_relayed = true;
  x->is_lasting = head.lists("upgrade", "websocket") || (head.method == "GET" && x->wants_events());
  const auto in_use = std::make_shared<net::Socket*>(node.get());
  const AtExit done([&] { *in_use = nullptr; });
  x->cancellation.when_cancelled([in_use] {
    if (*in_use != nullptr) (*in_use)->close();
  });

  Forwarding how{head.target, net::without(head.headers, cluster::kOnBehalfHeader)};
  if (x->origin == Origin::local) how.headers.push_back(cluster::on_behalf_of(owner_authority()));
  const Result<bool> is_reusable = co_await pass_through(x, node.get(), &how, true);
  if (!is_reusable.value_or(false)) node->close();
  peers.keep(address, node);
  if (!is_reusable) co_return cluster::link_to_node_broke();
  co_return Result<>();
}

}  // namespace carrel::frontends::http
