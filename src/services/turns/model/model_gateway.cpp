#include "services/turns/model/model_gateway.h"

#include "lib/base/scope.h"
#include "services/turns/model/model_exchange.h"

namespace carrel::turns {
namespace {

constexpr size_t kLargestRequest = 2 * kLargestJson;
constexpr size_t kMostRequestBytes = 4 * kLargestRequest;

Task<> pump(std::shared_ptr<Channel> connection, std::shared_ptr<net::Socket> sink,
            std::shared_ptr<Cancellation> gone) {
  for (;;) {
    const Result<wire::Frame> frame = co_await connection->next();
    if (!frame || frame->kind == wire::Kind::result) break;
    // No HTTP client half-closes a connection, so end of input means that the client has gone.
    if (frame->kind == wire::Kind::eof) gone->cancel();
    if (frame->kind == wire::Kind::data) co_await sink->write(frame->payload);
  }
  gone->cancel();
}

// Adds the size of the body that it reads to `held` and to the slot's `request_bytes`.
Task<Result<std::string>> read_request(net::HttpReader* reader, TurnSlot* slot, size_t* held) {
  CARREL_CO_CHECK(co_await reader->read_head());
  std::string body;
  while (!reader->finished()) {
    CARREL_CO_TRY(const std::string_view piece, co_await reader->read_body());
    *held += piece.size();
    slot->request_bytes += piece.size();
    if (*held > kLargestRequest || slot->request_bytes > kMostRequestBytes)
      co_return fail(Code::too_large, "a request may have 64 MiB, and all at once 256 MiB");
    body += piece;
  }
  co_return body;
}

}  // namespace

Task<> serve_model_connection(Loop* loop, Web* web, std::shared_ptr<Channel> connection,
                              std::shared_ptr<TurnSlot> slot) {
  // HttpReader needs a socket, so the channel is pumped into a socket pair.
  Result<SocketPair> pair = make_bulk_socket_pair();
  if (!pair) co_return;
  const auto requests = std::make_shared<net::Socket>(*loop, std::move(pair->ours));
  const auto gone = std::make_shared<Cancellation>();
  gone->when_cancelled([requests] { requests->close(); });
  const SideTask pumping(
      *loop, pump(connection, std::make_shared<net::Socket>(*loop, std::move(pair->theirs)), gone));
  for (bool goes_on = true; goes_on;) {
    net::HttpReader reader(*requests, net::HttpReader::Kind::request);
    size_t held = 0;
    const AtExit release([&slot, &held] { slot->request_bytes -= held; });
    Result<std::string> body = co_await read_request(&reader, slot.get(), &held);
    const std::shared_ptr<Turn> turn = slot->turn;
    const std::shared_ptr<ModelMeter> meter(turn, turn ? &turn->meter() : nullptr);
    if (!body && body.error().code == Code::too_large) {
      if (meter && !meter->placeholder().empty()) meter->take_refusal(body.error(), 413);
      const std::string refusal = gateway_refusal(body.error(), 413);
      co_await connection->write(wire::Stream::in, refusal);
    }
    if (!body) break;
    HarnessRequest request{*loop, *web, *connection, reader.head(), std::move(*body), meter, gone};
    goes_on = co_await exchange_with_model(&request);
    goes_on = goes_on && reader.head().keep_alive;
  }
  requests->close();
  connection->send(wire::Kind::eof, wire::Stream::in);
  co_await pumping.join();
}

}  // namespace carrel::turns
