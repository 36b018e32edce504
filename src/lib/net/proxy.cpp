#include "lib/net/proxy.h"

#include "lib/base/text.h"

namespace carrel::net {
namespace {

std::unexpected<Error> receiver_has_gone() {
  return fail(kReceiverGone, "the receiver has closed its connection");
}

// `is_request` drops the trailers with which a lenient server could be sent elsewhere.
Task<Result<>> pass_body(HttpStream* from, HttpStream* to, bool is_request) {
  const Result<> spliced = co_await from->splice_body_to(to);
  if (!spliced) co_return to->socket()->peer_has_closed() ? receiver_has_gone() : spliced;
  for (std::string_view piece;;) {
    if (!from->has_more()) {
      Headers trailers =
          without(from->trailers(), is_request ? "host content-length transfer-encoding" : "");
      const bool is_open = co_await to->finish(piece, std::move(trailers));
      co_return is_open ? Result<>() : receiver_has_gone();
    }
    // The head waits for the first piece only if that has arrived.
    if (!piece.empty() || !from->has_arrived()) {
      const bool is_open = co_await to->write(piece);
      if (!is_open) co_return receiver_has_gone();
    }
    CARREL_CO_TRY(piece, co_await from->read_body());
  }
}

Task<> pass_to_server(Socket* client, Socket* server) {
  const bool is_whole = co_await client->stream_to(server);
  if (is_whole) server->end_output_like(*client);
  if (client->broken()) server->abort();
}

}  // namespace

void drop_hop_headers(Head& head, bool any_upgrade) {
  const bool upgrades =
      head.is_http_1_1 && (any_upgrade ? !lower_case(head.header("upgrade")).contains("h2")
                                       : head.lists("upgrade", "websocket"));
  const std::string upgrade(!upgrades ? "" : any_upgrade ? head.header("upgrade") : "websocket");
  // gRPC needs this one.
  const bool takes_trailers = head.lists("te", "trailers");
  head.headers = without(std::move(head.headers), "upgrade http2-settings te proxy-connection");
  if (!upgrade.empty()) head.set("upgrade", upgrade);
  if (takes_trailers) head.set("te", "trailers");
}

Task<Result<>> ProxyExchange::pass_request() {
  server_.start(request_, client_.has_more());
  const Result<> passed = co_await pass_body(&client_, &server_, true);
  co_return !passed && passed.error().code == kReceiverGone ? Result<>() : passed;
}

Task<Result<>> ProxyExchange::pass_response() {
  for (;;) {
    CARREL_CO_TRY(Head head, co_await server_.read_head());
    const bool is_tunnel = opens_tunnel(request_.method, head.status);
    if (is_tunnel && (!wants_tunnel() || client_.socket() == nullptr))
      co_return fail(Code::protocol_error, "the server switched protocols unasked");
    const bool is_interim = head.status / 100 == 1 && !is_tunnel;
    if (is_interim && filter_.holds_response()) continue;
    CARREL_CO_CHECK(filter_.take_head(head, server_.has_more()));
    if (wants_tunnel() && !is_tunnel && !is_interim) head.keep_alive = false;
    client_.start(head, server_.has_more());
    if (!is_interim) {
      has_answered_ = true;
      has_tunnel_ = is_tunnel;
      break;
    }
    const bool is_open = co_await client_.write("");
    if (!is_open) co_return receiver_has_gone();
  }
  if (filter_.reads_body() && !has_tunnel_) co_return co_await pass_response_body();
  co_return co_await pass_body(&server_, &client_, false);
}

Task<Result<>> ProxyExchange::pass_filtered(std::string_view input, HttpStream* to,
                                            Socket* tunnel) {
  while (!input.empty() || filter_.has_output()) {
    CARREL_CO_TRY(const std::string output, filter_.take_body(input));
    if (filter_.holds_response()) continue;
    auto writing = to != nullptr ? to->write(output) : tunnel->write(output);
    const bool is_open = co_await std::move(writing);
    if (!is_open) co_return receiver_has_gone();
    // A few bytes can unpack to very many.
    if (filter_.has_output()) co_await loop_.yield();
  }
  co_return Result<>();
}

Task<Result<>> ProxyExchange::pass_response_body() {
  while (server_.has_more()) {
    if (!server_.has_arrived() && !filter_.holds_response()) co_await client_.write("");
    CARREL_CO_TRY(const std::string_view piece, co_await server_.read_body());
    CARREL_CO_CHECK(co_await pass_filtered(piece, &client_, nullptr));
  }
  Headers trailers = server_.trailers();
  CARREL_CO_TRY(const std::string rest, filter_.take_end(trailers));
  const bool is_open = co_await client_.finish(rest, std::move(trailers));
  co_return is_open ? Result<>() : receiver_has_gone();
}

Task<Result<>> ProxyExchange::pass_tunnel() {
  Socket* const client = client_.socket();
  Socket* const server = server_.socket();
  client->limit_waits(std::nullopt, std::nullopt);
  const SideTask outwards(loop_, pass_to_server(client, server));
  Result<> passed;
  if (!filter_.reads_body()) co_await server->stream_to(client);
  for (bool is_open = filter_.reads_body(); is_open && passed;) {
    is_open = co_await server->fill_to(1);
    const std::string_view piece = server->unread();
    server->consume(piece.size());
    passed = co_await pass_filtered(piece, nullptr, client);
  }
  if (passed && !server->broken() && server->get() >= 0) {
    client->end_output_like(*server);
    client->end_input();
  } else {
    client->abort();
    server->abort();
  }
  co_await outwards.join();
  co_return passed;
}

Task<> answer_with_text(HttpStream* client, std::string method, int status, std::string text,
                        std::string_view type) {
  const Head head{.status = status,
                  .headers = {{"content-type", std::string(type)}},
                  .content_length = text.size()};
  client->start(head, method != "HEAD");
  if (method == "HEAD") text.clear();
  const Headers none;
  co_await client->finish(text, none);
}

}  // namespace carrel::net
