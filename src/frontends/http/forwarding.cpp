#include "frontends/http/forwarding.h"

#include "lib/base/text.h"
#include "sandbox/transfer.h"

namespace carrel::frontends::http {
namespace {

constexpr std::chrono::seconds kLongestWaitAfterAnswer{5};

// The client's side of an Exchange, for the proxy.
class ExchangeStream final : public net::HttpStream {
 public:
  explicit ExchangeStream(Exchange& x)
      : x_(x), held_(x.request.held_body() ? std::string_view(*x.request.held_body()) : "") {
    output_.answer(x.head());
  }

  Task<Result<net::Head>> read_head() override { co_return x_.head(); }
  bool has_more() const override { return !held_.empty() || !x_.request.has_read_body(); }
  bool has_arrived() const override { return !held_.empty() || output_.has_arrived(); }
  Task<Result<std::string_view>> read_body() override {
    if (!held_.empty()) co_return std::exchange(held_, {});
    // Another node sets the pace itself.
    co_return co_await x_.request.read_piece(x_.is_relayed);
  }

  void start(const net::Head& head, bool has_body) override {
    // The request's reader invites the body itself.
    if (head.status / 100 == 1 && head.status != 101) return;
    net::Head shown = head;
    const bool is_framed = head.status != 101 && (!has_body || head.chunked || head.content_length);
    shown.keep_alive = x_.response.start_relayed(head.status, is_framed && x_.is_relayed);
    output_.start(shown, has_body);
  }
  Task<bool> write(std::string_view piece) override { return output_.write(piece); }
  Task<bool> finish(std::string_view piece, net::Headers trailers) override {
    return output_.finish(piece, std::move(trailers));
  }
  void abort() override { output_.abort(); }
  net::Socket* socket() const override { return output_.socket(); }

 private:
  Exchange& x_;
  std::string_view held_;
  net::Http1Stream output_{*x_.socket(), net::Peer::client};
};

class AmendingFilter final : public net::ResponseFilter {
 public:
  explicit AmendingFilter(const Forwarding& how) : how_(how) {}

  Result<> take_head(net::Head& head, bool /*has_body*/) override {
    head.headers = net::without(std::move(head.headers), "keep-alive");
    if (how_.amend_response) how_.amend_response(head.headers);
    return {};
  }

 private:
  const Forwarding& how_;
};

Task<> send_request(net::ProxyExchange* exchange, net::Socket* server, bool* is_over) {
  const Result<> sent = co_await exchange->pass_request();
  *is_over = true;
  if (!sent) server->end_output();
}

}  // namespace

Task<Result<bool>> pass_through(Exchange* x, net::Socket* server, const Forwarding* how,
                                bool keeps_server) {
  net::Head request = x->head();
  request.target = how->target;
  request.headers = net::without(how->headers, "proxy-authorization connection keep-alive expect");
  request.keep_alive = keeps_server;
  net::drop_hop_headers(request);
  if (const auto& body = x->request.held_body()) {
    request.content_length = body->size();
    request.chunked = false;
  }
  ExchangeStream client(*x);
  net::Http1Stream upstream(*server, net::Peer::server);
  AmendingFilter filter(*how);
  net::ProxyExchange exchange(x->services().loop, client, upstream, std::move(request), filter);
  bool is_sent = false;
  const SideTask sending(x->services().loop, send_request(&exchange, server, &is_sent));
  Result<> passed = co_await exchange.pass_response();
  if (!passed || client.has_more()) x->response.close_afterwards();
  if (!passed && exchange.has_answered()) client.abort();
  if (client.has_more() && passed) {
    // The client's input stays open to be drained, because closing a socket with unread bytes would
    // destroy the response.
    x->socket()->end_output();
    x->socket()->limit_waits(std::nullopt, Clock::now() + kLongestWaitAfterAnswer);
  } else if (client.has_more()) {
    x->socket()->end_input();
  }
  if (!passed || (!is_sent && !exchange.has_tunnel())) server->close();
  co_await sending.join();
  if (passed && exchange.has_tunnel()) passed = co_await exchange.pass_tunnel();
  if (!passed && passed.error().code != net::kReceiverGone)
    co_return std::unexpected(passed.error());
  co_return passed && !exchange.has_tunnel() && upstream.is_reusable();
}

Handled forward(Exchange* x, std::shared_ptr<SandboxHandle> sandbox, uint16_t port,
                const Forwarding* how) {
  CARREL_CO_TRY(const Transfer transfer,
                co_await Transfer::to_port(std::move(sandbox), port, &x->cancellation));
  x->is_lasting = x->head().lists("upgrade", "websocket") || x->wants_events();
  net::Socket* inside = transfer.stream().get();
  const Result<bool> passed = co_await pass_through(x, inside, how, false);
  if (!passed && !x->response.is_answered())
    co_return fail(Code::protocol_error,
                   "the server in the sandbox did not answer in HTTP: " + passed.error().message,
                   "for other protocols, use `carrel port`");
  if (passed && x->response.status() != 101 && inside->get() >= 0) {
    // The end of the connection may be all that marks the end of the body.
    Result<> whole = x->cancellation.check();
    if (whole && inside->peer_has_closed()) whole = co_await transfer.outcome();
    if (!whole) x->socket()->abort();
  }
  inside->close();
  co_return Result<>();
}

net::Headers without_bearer_protocol(net::Headers headers, const net::Head& head) {
  headers = net::without(std::move(headers), "sec-websocket-protocol");
  std::vector<std::string_view> protocols = split(head.header("sec-websocket-protocol"), ',');
  std::erase_if(protocols,
                [](std::string_view each) { return trim(each).starts_with(kBearerProtocol); });
  if (!protocols.empty())
    headers.emplace_back("sec-websocket-protocol", trim(join(protocols, ",")));
  return headers;
}

}  // namespace carrel::frontends::http
