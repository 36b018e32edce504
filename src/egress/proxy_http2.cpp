// Runs the proxy on a sandbox's connection that speaks HTTP/2, with one stream to the host for each
// of the program's.
#include "egress/request_gate.h"
#include "lib/base/masking.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/net/http2.h"

namespace carrel {
namespace {

// For one sandbox.
constexpr size_t kMostHttp2Connections = 48;
constexpr size_t kMostHttp2Streams = 512;

class Http2Proxy {
 public:
  explicit Http2Proxy(const Carried& carried)
      : carried_(carried),
        inside_(std::make_shared<net::Http2Connection>(carried.loop(), *carried.ends.inside,
                                                       net::Peer::client)),
        outside_(std::make_shared<net::Http2Connection>(carried.loop(), *carried.ends.outside,
                                                        net::Peer::server)),
        stream_ended_(carried.loop()) {}

  Task<> run() {
    inside_->on_stream = [this](std::unique_ptr<net::Http2Stream> stream) {
      if (carried_.http2.streams >= kMostHttp2Streams)
        return stream->reset(net::Http2Connection::kRefusedStream);
      carried_.loop().spawn(serve(std::move(stream)));
    };
    outside_->on_goaway = [this] { inside_->go_away(); };
    const SideTask host(carried_.loop(), run_outside());
    const Result<> ran = co_await inside_->run();
    if (!ran) carried_.report_failure(ran.error());
    carried_.ends.outside->close();
    co_await host.join();
    while (streams_ > 0) co_await stream_ended_.wait();
  }

 private:
  Task<> run_outside() {
    const Result<> ran = co_await outside_->run();
    if (!ran) carried_.report_failure(ran.error());
    inside_->go_away();
  }

  static Task<> send_request(net::ProxyExchange* exchange, net::Http2Stream* server) {
    const Result<> sent = co_await exchange->pass_request();
    if (!sent) server->abort();
  }

  Task<> serve(std::unique_ptr<net::Http2Stream> client) {
    ++streams_;
    ++carried_.http2.streams;
    const AtExit leave([this] {
      --streams_;
      --carried_.http2.streams;
      stream_ended_.notify();
    });
    Result<net::Head> head = co_await client->read_head();
    if (!head) co_return;
    const std::string method = head->method;
    RequestGate::Admission admission = co_await gate_.admit(&*head, client->has_more());
    if (!admission) {
      const std::string text = masked(error_lines(admission.error().error));
      co_return co_await net::answer_with_text(client.get(), method, admission.error().status,
                                               text);
    }
    if (client->reset_code()) co_return;
    net::Http2Stream server(outside_);
    client->on_reset = [&server] { server.abort(); };
    net::ProxyExchange exchange(carried_.loop(), *client, server, std::move(*head), **admission);
    const SideTask sending(carried_.loop(), send_request(&exchange, &server));
    const Result<> passed = co_await exchange.pass_response();
    if (!passed && passed.error().code != Code::io_error &&
        passed.error().code != net::kReceiverGone) {
      carried_.report_failure(passed.error());
      const std::string text = masked(error_lines(passed.error()));
      if (!exchange.has_answered()) co_await net::answer_with_text(client.get(), method, 502, text);
    }
    // A client may repeat a request that the host has refused, so it gets the host's own code.
    const uint32_t code = server.reset_code().value_or(0);
    client->reset(passed ? 0 : code != 0 ? code : net::Http2Connection::kInternalError);
    client->on_reset = nullptr;
    server.abort();
    co_await sending.join();
  }

  const Carried& carried_;
  std::shared_ptr<net::Http2Connection> inside_;
  std::shared_ptr<net::Http2Connection> outside_;
  RequestGate gate_{carried_};
  size_t streams_ = 0;
  Event stream_ended_;
};

}  // namespace

Task<> proxy_http2(const Carried* carried) {
  if (carried->http2.connections >= kMostHttp2Connections) {
    carried->report_failure({Code::at_capacity,
                             concat("the sandbox has ", kMostHttp2Connections,
                                    " HTTP/2 connections to hosts with rules or headers already"),
                             "close some"});
    co_return carried->ends.cut();
  }
  ++carried->http2.connections;
  const AtExit leave([carried] { --carried->http2.connections; });
  Http2Proxy proxy(*carried);
  co_await proxy.run();
}

}  // namespace carrel
