#include "frontends/http/relay.h"

#include "frontends/http/forwarding.h"
#include "lib/base/scope.h"

namespace carrel::frontends::http {

namespace {

// A body up to this size is read whole, and sent in one write with its head.
constexpr uint64_t kLargestHeldBody = uint64_t{64} << 10U;
constexpr std::chrono::seconds kLongestWaitAfterAnswer{5};
constexpr Metric kRelayed{"carrel_relayed_requests_total",
                          "Requests that were passed on to another node."};

std::string head_for_node(const Exchange& x) {
  const net::Head& head = x.head();
  net::Headers headers = without(
      head.headers, concat("connection keep-alive expect te ", cluster::kOnBehalfHeader,
                           x.request.held_body() ? " content-length transfer-encoding" : ""));
  if (const auto& body = x.request.held_body())
    headers.emplace_back("content-length", concat(body->size()));
  if (head.lists("upgrade", "websocket")) headers.emplace_back("connection", "Upgrade");
  if (x.origin == Origin::local) headers.push_back(cluster::on_behalf_of(owner_authority()));
  return net::format_head(
             concat(head.method, " ", head.target, head.is_http_1_1 ? " HTTP/1.1" : " HTTP/1.0"),
             headers) +
         x.request.held_body().value_or("");
}

// Runs while the response is read, because a node may answer before it has read the body. Reads
// have no timeout here, since the other node sets the pace.
Task<> relay_body(Exchange* x, net::Socket* node, bool* is_whole) {
  for (bool open = true; open && !*is_whole;) {
    const Result<std::string_view> piece = co_await x->request.read_piece(true);
    if (!piece) co_return node->end_output();
    const std::string bytes = x->head().chunked ? net::format_chunk(*piece) : std::string(*piece);
    open = co_await node->write(bytes);
    *is_whole = open && (x->head().chunked ? piece->empty() : x->request.has_read_body());
  }
}

// True if the node's connection can take another request.
Task<Result<bool>> relay_response(Exchange* x, net::Socket* node) {
  net::HttpReader response(*node, net::HttpReader::Kind::response);
  const Result<> read = co_await response.read_head();
  if (!read) co_return cluster::link_to_node_broke();
  const net::Head& head = response.head();
  const bool is_empty = x->head().method == "HEAD" || head.status == 204 || head.status == 304;
  const bool is_framed = head.status != 101 && (is_empty || head.chunked || head.content_length);
  std::string bytes = x->response.start_relayed(
      head.status, without(head.headers, "connection keep-alive"), is_framed);
  net::Socket* client = x->socket().get();
  bool open = true;
  if (!is_framed) {
    co_await client->write(bytes);
    client->limit_waits(std::nullopt, std::nullopt);
    std::optional<SideTask> rest;
    if (head.status == 101) rest.emplace(x->services().loop, pass_upgraded(client, node));
    open = co_await node->stream_to(client);
    node->close();
    if (rest) client->end_input();
    if (rest) co_await rest->join();
    if (!open && !rest) client->abort();
    co_return false;
  }
  for (bool is_over = is_empty || response.finished(); open && (!is_over || !bytes.empty());) {
    // The head is sent with the first piece of the body only if that piece has already arrived.
    if (!is_over && (bytes.empty() || !node->unread().empty())) {
      const Result<std::string_view> piece = co_await response.read_body();
      if (!piece) {
        co_await client->write(bytes);
        client->abort();
        co_return cluster::link_to_node_broke();
      }
      is_over = response.finished();
      if (!piece->empty()) bytes += head.chunked ? net::format_chunk(*piece) : std::string(*piece);
      if (is_over && head.chunked) bytes += net::format_chunk("");
    }
    open = co_await client->write(bytes);
    bytes.clear();
  }
  if (!open) x->response.close_afterwards();
  co_return open&& head.keep_alive;
}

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

  const std::string request = head_for_node(*x);
  co_await node->write(request);
  bool sent_all = x->request.held_body().has_value();
  std::optional<SideTask> sending;
  if (!sent_all) sending.emplace(x->services().loop, relay_body(x, node.get(), &sent_all));
  const Result<bool> is_reusable = co_await relay_response(x, node.get());
  if (!sent_all) x->response.close_afterwards();
  if (!sent_all && is_reusable) {
    // The client's input stays open to be drained, because closing a socket with unread bytes would
    // destroy the response.
    x->socket()->end_output();
    x->socket()->limit_waits(std::nullopt, Clock::now() + kLongestWaitAfterAnswer);
  } else if (!sent_all) {
    x->socket()->end_input();
  }
  if (!sent_all || !is_reusable.value_or(false)) node->close();
  if (sending) co_await sending->join();
  peers.keep(address, node);
  CARREL_CO_CHECK(is_reusable);
  co_return Result<>();
}

}  // namespace carrel::frontends::http
