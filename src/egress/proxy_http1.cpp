// Runs the proxy on a sandbox's connection that speaks HTTP/1.
#include "egress/request_gate.h"
#include "lib/base/masking.h"

namespace carrel {
namespace {

constexpr auto kTimeToReadLastResponse = std::chrono::seconds(5);

Task<> linger_inside(const Carried* carried) {
  carried->ends.inside->limit_waits(std::nullopt, Clock::now() + kTimeToReadLastResponse);
  co_await carried->ends.inside->linger();
}

// One task reads each socket at all times, so that either peer learns at once of the other's end.
class Http1Proxy {
 public:
  explicit Http1Proxy(const Carried& carried)
      : carried_(carried),
        inside_(*carried.ends.inside),
        outside_(*carried.ends.outside),
        changed_(carried.loop()) {}

  Task<> run() {
    const SideTask responses(carried_.loop(), pass_responses());
    co_await pass_requests();
    if (refusal_) end_host();
    co_await responses.join();
    if (refusal_ && !(current_ && current_->exchange->has_answered())) {
      net::Http1Stream client(inside_, net::Peer::client);
      const std::string text = masked(error_lines(refusal_->error));
      co_await net::answer_with_text(&client, method_, refusal_->status, text);
    } else if (refusal_) {
      carried_.ends.cut();
    } else if (current_ && current_->exchange->has_tunnel()) {
      const Result<> passed = co_await current_->exchange->pass_tunnel();
      if (!passed && passed.error().code != net::kReceiverGone)
        carried_.report_failure(passed.error());
      co_return;
    }
    if (!has_program_ended_) co_await linger_inside(&carried_);
  }

 private:
  struct Request {
    Request(net::Socket& inside, net::Socket& outside)
        : client(inside, net::Peer::client), server(outside, net::Peer::server) {}

    net::Http1Stream client;
    net::Http1Stream server;
    std::unique_ptr<net::ResponseFilter> filter;
    std::optional<net::ProxyExchange> exchange;
    bool is_sent = false;
  };

  void end_host() {
    is_over_ = true;
    outside_.close();
    changed_.notify();
  }

  void refuse_malformed(const Error& error) {
    // A program that has gone in the middle of a request needs no answer, and its host a reset.
    if (is_over_) return;
    if (inside_.peer_has_closed() && inside_.unread().empty()) return carried_.ends.cut();
    carried_.report_failure(error);
    refusal_ = {400, error};
  }

  Task<> pass_requests() {
    for (;;) {
      const bool has_more = co_await inside_.fill_to(1);
      has_program_ended_ = !has_more;
      if (!has_more && (inside_.broken() || inside_.get() < 0)) co_return carried_.ends.cut();
      if (!has_more) co_return outside_.end_output_like(inside_);
      while (current_ && !is_over_) co_await changed_.wait();
      if (is_over_) co_return;
      const auto request = std::make_shared<Request>(inside_, outside_);
      Result<net::Head> head = co_await request->client.read_head();
      method_ = head ? head->method : "";
      if (!head) co_return refuse_malformed(head.error());
      RequestGate::Admission admission = co_await gate_.admit(&*head, request->client.has_more());
      if (is_over_) co_return;
      if (!admission) refusal_ = admission.error();
      if (!admission) co_return;
      request->filter = std::move(*admission);
      request->exchange.emplace(carried_.loop(), request->client, request->server, std::move(*head),
                                *request->filter);
      current_ = request;
      const Result<> passed = co_await request->exchange->pass_request();
      request->is_sent = true;
      changed_.notify();
      if (!passed) co_return refuse_malformed(passed.error());
      // What follows an upgrade is a request only if the host refuses the upgrade.
      while (request->exchange->wants_tunnel() && current_ && !is_over_) co_await changed_.wait();
      if (is_over_ || request->client.has_more()) co_return;
    }
  }

  // Returns false if the connection takes no further request.
  Task<bool> pass_response(std::shared_ptr<Request> request) {
    const Result<> passed = co_await request->exchange->pass_response();
    if (refusal_) co_return false;
    if (!passed) {
      const bool is_cut = passed.error().code == net::kReceiverGone || outside_.get() < 0;
      const bool has_ended = outside_.peer_has_closed() &&
                             passed.error().code == Code::invalid_request &&
                             outside_.unread().empty();
      if (!is_cut && !has_ended && !outside_.broken()) carried_.report_failure(passed.error());
      if (!is_cut && !request->exchange->has_answered()) {
        refusal_ = {502, passed.error()};
        inside_.end_input();
        co_return false;
      }
      // The bytes that came before the fault may explain it, so they are delivered first.
      if (!is_cut) co_await inside_.delivered();
      if (!has_ended || outside_.broken()) carried_.ends.cut();
      co_return false;
    }
    while (!request->is_sent && request->server.keeps_alive() && !is_over_ &&
           !request->exchange->has_tunnel())
      co_await changed_.wait();
    // After a refused upgrade, a server may yet read the next bytes as those of the other protocol.
    co_return request->client.is_reusable() && request->server.is_reusable() &&
        !request->exchange->wants_tunnel();
  }

  Task<> pass_responses() {
    for (bool goes_on = true; goes_on;) {
      goes_on = co_await outside_.fill_to(1);
      if (!goes_on || !current_) break;
      goes_on = co_await pass_response(current_);
      if (goes_on) current_.reset();
      changed_.notify();
    }
    is_over_ = true;
    changed_.notify();
    if (current_ && current_->exchange->has_tunnel()) co_return;
    if (!refusal_ && outside_.broken() && current_ && !current_->exchange->has_answered())
      carried_.ends.cut();
    if (!refusal_) inside_.end_output_like(outside_);
    inside_.limit_waits(std::nullopt, Clock::now() + kTimeToReadLastResponse);
    end_host();
  }

  const Carried& carried_;
  net::Socket& inside_;
  net::Socket& outside_;
  RequestGate gate_{carried_};
  Event changed_;
  // The request whose response has not yet passed, or the last one.
  std::shared_ptr<Request> current_;
  std::string method_;
  std::optional<HttpRefusal> refusal_;
  bool is_over_ = false;
  bool has_program_ended_ = false;
};

}  // namespace

Task<> proxy_http1(const Carried* carried) {
  Http1Proxy proxy(*carried);
  co_await proxy.run();
}

Task<> refuse_connection(const Carried* carried, int status, Error error) {
  carried->report_failure(error);
  carried->ends.outside->abort();
  net::Http1Stream client(*carried->ends.inside, net::Peer::client);
  const std::string text = masked(error_lines(error));
  co_await net::answer_with_text(&client, "GET", status, text);
  co_await linger_inside(carried);
}

}  // namespace carrel
