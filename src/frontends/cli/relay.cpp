#include "frontends/cli/relay.h"

#include <fcntl.h>
#include "frontends/mcp/transport.h"
#include "lib/base/scope.h"
#include "lib/crypto/crypto.h"
#include "lib/net/websocket.h"

namespace carrel::frontends {

namespace {

Task<> bridge_to_node(Loop* loop, std::shared_ptr<net::Socket> node, Fd stream) {
  const auto framed = std::make_shared<net::WebSocket>(*loop, node, net::WebSocket::Side::client);
  co_await net::bridge(loop, framed, std::make_shared<net::Socket>(*loop, std::move(stream)));
}

// Opens a CLI link to another node. On failure, the call has not been sent.
Task<Result<std::shared_ptr<Link>>> link_to_node(const Caller* caller, std::string address) {
  Loop& loop = caller->services->loop;
  CARREL_CO_TRY(const auto node, co_await caller->services->membership.peers().connect(address));
  const std::string key = to_base64(random_bytes(16));
  net::Headers headers = net::websocket_request_headers(key);
  headers.push_back(cluster::on_behalf_of(*caller->who));
  net::HttpReader response(*node, net::HttpReader::Kind::response);
  const Result<> asked = co_await cluster::send_request(node.get(), &response,
                                                        concat("GET ", wire::kCliRoute), headers);
  if (!asked) co_return node_unavailable(concat("the node at ", address, " did not answer"));
  if (!net::accepts_websocket(response.head(), key))
    co_return std::unexpected(co_await cluster::refusal_of(&response));
  CARREL_CO_TRY(SocketPair pair, make_bulk_socket_pair());
  loop.spawn(bridge_to_node(&loop, node, std::move(pair.theirs)));
  Link::Options options;
  options.when_lost = cluster::link_to_node_broke().error();
  const std::shared_ptr<Link> link = Link::start(loop, std::move(pair.ours), std::move(options));
  const Result<> greeted = co_await link->greeting(std::chrono::seconds(10));
  if (greeted) co_return link;
  co_return node_unavailable(
      concat("the node at ", address, " cannot take this command: ", greeted.error().message),
      "nothing was run; try again, or use the HTTP API while the nodes' versions differ");
}

Task<> relay_frames(std::shared_ptr<Channel> client, std::shared_ptr<Channel> call,
                    bool has_input) {
  for (;;) {
    Result<wire::Frame> frame = co_await client->next();
    if (!frame) co_return call->close();
    if (frame->kind == wire::Kind::data) co_await call->write(wire::Stream::in, frame->payload);
    if (frame->kind != wire::Kind::data && has_input)
      call->send(frame->kind, frame->stream, std::move(frame->payload));
  }
}

Task<> relay_attached(std::shared_ptr<mcp::Transport> attached, std::shared_ptr<Channel> call) {
  for (bool open = true; open;) {
    const std::string_view piece = (co_await attached->read()).value_or("");
    open = !piece.empty();
    if (open) open = co_await call->write(wire::Stream::in, piece);
  }
  call->send(wire::Kind::eof, wire::Stream::in);
}

// A descriptor cannot be passed to another machine, so its bytes are relayed in frames.
Result<std::shared_ptr<mcp::Transport>> transport_for(Loop& loop, Fd attached, bool is_mcp) {
  if (!attached) return nullptr;
  if (is_mcp) return mcp::direct_transport(loop, attached);
  return mcp::socket_transport(loop, std::move(attached));
}

}  // namespace

Reply relay_to_node(Caller* caller, std::string address, std::string request, bool is_mcp) {
  Loop& loop = caller->services->loop;
  const std::shared_ptr<Channel> client = caller->client;
  CARREL_CO_TRY(const auto attached, transport_for(loop, std::move(caller->attached), is_mcp));
  CARREL_CO_TRY(const auto link, co_await link_to_node(caller, std::move(address)));
  const std::shared_ptr<Channel> call = caller->cancellation->track(link->open(request));
  const AtExit ended([&] {
    link->end("the call is over");
    if (attached) attached->close();
  });
  loop.spawn(relay_frames(client, call, !attached));
  if (attached) loop.spawn(relay_attached(attached, call));
  for (;;) {
    CARREL_CO_TRY(wire::Frame frame, co_await call->next());
    if (frame.kind == wire::Kind::result) co_return wire::decode<wire::Finish>(frame.payload);
    if (frame.kind == wire::Kind::tell) {
      const bool told = co_await client->tell(std::move(frame.payload));
      call->send(wire::Kind::told, wire::Stream::in, wire::encode(told));
    } else if (frame.kind != wire::Kind::data) {
      if (attached || frame.kind != wire::Kind::eof || frame.stream != wire::Stream::err)
        client->send(frame.kind, frame.stream, std::move(frame.payload));
    } else if (attached && frame.stream == wire::Stream::out) {
      const bool taken = co_await attached->write(frame.payload);
      if (!taken) call->close();
    } else {
      co_await client->write(frame.stream, frame.payload);
    }
  }
}

}  // namespace carrel::frontends
