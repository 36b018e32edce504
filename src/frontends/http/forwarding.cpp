#include "frontends/http/forwarding.h"

#include <algorithm>

#include "lib/base/text.h"
#include "sandbox/transfer.h"

namespace carrel::frontends::http {
namespace {

std::string inward_head(const net::Head& head, const Forwarding& how) {
  net::Headers headers =
      without(how.headers, "proxy-authorization connection keep-alive expect te upgrade");
  const bool upgrades = head.lists("upgrade", "websocket");
  headers.emplace_back("connection", upgrades ? "Upgrade" : "close");
  if (upgrades) headers.emplace_back("upgrade", "websocket");
  return net::format_head(
      concat(head.method, " ", how.target, head.is_http_1_1 ? " HTTP/1.1" : " HTTP/1.0"), headers);
}

std::string outward_head(const net::Head& head, const Forwarding& how) {
  net::Headers headers = without(head.headers, "connection keep-alive");
  how.amend_response(headers);
  headers.emplace_back("connection", head.status == 101 ? "Upgrade" : "close");
  return net::format_head(net::status_line(head.status), headers);
}

// Runs while the response is read, because a server may answer before it has read the body.
Task<> send_body(Exchange* x, net::Socket* inside) {
  RequestReader::Framing framing;
  if (x->head().chunked) framing = {net::chunk_heading, "\r\n"};
  const Result<uint64_t> sent = co_await x->request.pass_body_to(inside, framing);
  if (!sent) inside->end_output();
  if (sent && x->head().chunked) co_await inside->write("0\r\n\r\n");
}

Handled pass_response(Exchange* x, net::Socket* inside, const Forwarding* how,
                      const SideTask* body) {
  std::optional<net::HttpReader> response;
  do {
    const Result<> read =
        co_await response.emplace(*inside, net::HttpReader::Kind::response).read_head();
    if (!read)
      co_return fail(Code::protocol_error,
                     "the server in the sandbox did not answer in HTTP: " + read.error().message,
                     "for other protocols, use `carrel port`");
  } while (response->head().status / 100 == 1 && response->head().status != 101);
  const bool upgraded = response->head().status == 101;
  if (upgraded && !x->head().lists("upgrade", "websocket")) {
    co_return fail(Code::protocol_error, "the server in the sandbox switched protocols unasked",
                   "use `carrel port`");
  }
  x->response.take_over(response->head().status);
  const std::string head = outward_head(response->head(), *how);
  co_await x->socket()->write(head);
  std::optional<SideTask> rest;
  if (upgraded) {
    co_await body->join();
    x->socket()->limit_waits(std::nullopt, std::nullopt);
    rest.emplace(x->services().loop, pass_upgraded(x->socket().get(), inside));
  }
  co_await inside->pass_to(x->socket().get(), UINT64_MAX);
  if (rest) {
    inside->close();
    x->socket()->end_input();
    co_await rest->join();
  }
  co_return Result<>();
}

}  // namespace

net::Headers without(net::Headers headers, std::string_view names) {
  const std::vector<std::string_view> dropped = split(names, ' ');
  std::erase_if(headers,
                [&](const auto& header) { return std::ranges::count(dropped, header.first) > 0; });
  return headers;
}

Task<> pass_upgraded(net::Socket* from, net::Socket* to) {
  co_await from->pass_to(to, UINT64_MAX);
  to->end_output();
}

Handled forward(Exchange* x, std::shared_ptr<SandboxHandle> sandbox, uint16_t port,
                const Forwarding* how) {
  CARREL_CO_TRY(const Transfer transfer,
                co_await Transfer::to_port(std::move(sandbox), port, &x->cancellation));
  x->is_lasting = x->head().lists("upgrade", "websocket") || x->wants_events();
  net::Socket* inside = transfer.stream().get();
  const std::string head = inward_head(x->head(), *how);
  co_await inside->write(head);
  const SideTask body(x->services().loop, send_body(x, inside));
  Result<> outcome = co_await pass_response(x, inside, how, &body);
  if (outcome && x->response.status() != 101) {
    // The end of the connection may be all that marks the end of the body.
    Result<> whole = x->cancellation.check();
    if (whole && inside->peer_has_closed()) whole = co_await transfer.outcome();
    if (!whole) x->socket()->abort();
  }
  inside->close();
  co_await body.join();
  co_return outcome;
}

}  // namespace carrel::frontends::http
