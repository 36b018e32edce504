#include "services/turns/model/model_gateway.h"

#include "services/turns/model/model_exchange.h"

namespace carrel::turns {
namespace {

constexpr size_t kLargestRequest = 2 * kLargestJson;
// What a request costs the event loop, apart from its size.
constexpr auto kWorkOfModelRequest = std::chrono::microseconds(300);

Task<> pump_requests(std::shared_ptr<Channel> connection, std::shared_ptr<net::Socket> sink,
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

Task<> pump_responses(std::shared_ptr<net::Socket> source, std::shared_ptr<Channel> connection,
                      std::shared_ptr<Cancellation> gone) {
  for (bool is_open = true; is_open;) {
    is_open = co_await source->fill();
    if (is_open) is_open = co_await connection->write(wire::Stream::in, source->unread());
    source->consume(source->unread().size());
  }
  connection->send(wire::Kind::eof, wire::Stream::in);
  gone->cancel();
}

Task<Result<std::string>> read_request(net::HttpReader* reader, Budgets* budgets,
                                       const ShimConnection* shim, Budgets::Lease* room) {
  CARREL_CO_CHECK(co_await reader->read_head());
  // A refusal would count against the turn, whose own time limit bounds the wait.
  const Budgets::Patience patience = [shim] { return !shim->channel->over(); };
  const std::optional<uint64_t> length = reader->head().content_length;
  CARREL_CO_CHECK(co_await budgets->room_for_message(
      room, shim->key, std::min<uint64_t>(length.value_or(0), kLargestRequest), patience));
  std::string body;
  while (!reader->finished()) {
    CARREL_CO_TRY(const std::string_view piece, co_await reader->read_body());
    if (body.size() + piece.size() > kLargestRequest)
      co_return fail(Code::too_large, "a request may have 64 MiB");
    body += piece;
    if (!length)
      CARREL_CO_CHECK(co_await budgets->room_for_rest(room, shim->key, body.size(), patience));
  }
  Budgets::fit(*room, body);
  co_await budgets->pace_sandbox(shim->key,
                                 kWorkOfModelRequest + std::chrono::nanoseconds(2 * body.size()));
  co_return body;
}

}  // namespace

Task<> serve_model_connection(const tools::Gateway::Parts* parts, ShimConnection shim,
                              FindSupervisor find_supervisor) {
  Loop* const loop = &parts->loop;
  const std::shared_ptr<Channel>& connection = shim.channel;
  // The proxy needs a socket, so the channel is joined to a socket pair.
  Result<SocketPair> pair = make_bulk_socket_pair();
  if (!pair) co_return;
  const auto requests = std::make_shared<net::Socket>(*loop, std::move(pair->ours));
  const auto gone = std::make_shared<Cancellation>();
  gone->when_cancelled([requests] { requests->close(); });
  const auto far_end = std::make_shared<net::Socket>(*loop, std::move(pair->theirs));
  const SideTask inwards(*loop, pump_requests(connection, far_end, gone));
  const SideTask outwards(*loop, pump_responses(far_end, connection, gone));
  for (bool goes_on = true; goes_on;) {
    net::HttpReader reader(*requests, net::HttpReader::Kind::request);
    Budgets::Lease room;
    Result<std::string> body = co_await read_request(&reader, &parts->budgets, &shim, &room);
    const std::shared_ptr<ModelSupervisor> supervisor = find_supervisor(reader.head());
    if (!body && body.error().code == Code::too_large) {
      if (supervisor && !supervisor->placeholder().empty())
        supervisor->take_refusal(body.error(), 413);
      co_await refuse_harness(requests.get(), reader.head().method, body.error(), 413);
    }
    if (!body) break;
    HarnessRequest request{
        *loop, parts->http_client, *requests, reader.head(), std::move(*body), supervisor, gone};
    goes_on = co_await exchange_with_model(&request);
  }
  requests->close();
  co_await outwards.join();
  co_await inwards.join();
}

}  // namespace carrel::turns
