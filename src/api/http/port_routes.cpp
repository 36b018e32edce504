// Passes a request to a server inside the sandbox, one request to a connection.
#include <algorithm>

#include "api/http/route.h"
#include "base/text.h"
#include "conversations/transfer.h"
#include "core/address.h"

namespace carrel::api::http {
namespace {

// The caller's credentials, and what belongs to its own connection.
constexpr std::string_view kKeptFromSandbox =
    "authorization proxy-authorization cookie host origin referer connection keep-alive expect te "
    "upgrade "
    "sec-websocket-protocol x-forwarded-prefix";
// What would let a page in the sandbox speak for the whole origin.
constexpr std::string_view kKeptFromCaller =
    "set-cookie clear-site-data strict-transport-security alt-svc service-worker-allowed nel "
    "report-to "
    "access-control-allow-credentials connection keep-alive cache-control";
// Without allow-same-origin, a browser gives the page an origin that is no other's.
constexpr std::string_view kOwnOrigin =
    "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads";

net::Headers without(const net::Headers& headers, std::string_view names) {
  const std::vector<std::string_view> dropped = split(names, ' ');
  net::Headers kept = headers;
  std::erase_if(kept,
                [&](const auto& header) { return std::ranges::count(dropped, header.first) > 0; });
  return kept;
}

struct Preview {
  // Our part of the path, without a final slash, and the sandbox's with the query.
  std::string prefix;
  std::string target;
};

Preview split_target(const Exchange& x) {
  const std::string& whole = x.head().target;
  const size_t path_end = std::min(whole.find('?'), whole.size());
  const auto rest = x.path.find("path");
  const size_t prefix_end = rest != x.path.end() ? path_end - rest->second.size() - 1 : path_end;
  return {whole.substr(0, prefix_end),
          concat(prefix_end == path_end ? "/" : "", whole.substr(prefix_end))};
}

std::string inward_head(const net::Head& head, const Preview& preview, uint16_t port) {
  net::Headers headers = without(head.headers, kKeptFromSandbox);
  headers.emplace_back("host", concat("localhost:", port));
  headers.emplace_back("x-forwarded-prefix", preview.prefix);
  const bool upgrades = head.lists("upgrade", "websocket");
  headers.emplace_back("connection", upgrades ? "Upgrade" : "close");
  if (upgrades) headers.emplace_back("upgrade", "websocket");
  std::vector<std::string_view> protocols = split(head.header("sec-websocket-protocol"), ',');
  std::erase_if(protocols,
                [](std::string_view each) { return trim(each).starts_with(kBearerProtocol); });
  if (!protocols.empty())
    headers.emplace_back("sec-websocket-protocol", trim(join(protocols, ",")));
  return net::format_head(
      concat(head.method, " ", preview.target, head.is_http_1_1 ? " HTTP/1.1" : " HTTP/1.0"),
      headers);
}

std::string outward_head(const net::Head& head, const Preview& preview) {
  net::Headers headers = without(head.headers, kKeptFromCaller);
  for (auto& [name, value] : headers) {
    if (name == "location" && value.starts_with('/') && !value.starts_with("//") &&
        !value.starts_with(preview.prefix)) {
      value.insert(0, preview.prefix);
    }
  }
  headers.emplace_back("connection", head.status == 101 ? "Upgrade" : "close");
  headers.emplace_back("content-security-policy", kOwnOrigin);
  headers.emplace_back("cache-control", "no-store");
  return net::format_head(net::status_line(head.status), headers);
}

// Beside the response, because a server may answer before it has read.
Task<> send_body(Exchange* x, net::Socket* inside) {
  Exchange::Framing framing;
  if (x->head().chunked) framing = {net::chunk_heading, "\r\n"};
  const Result<uint64_t> sent = co_await x->pass_body_to(inside, framing);
  if (!sent) inside->end_output();
  if (sent && x->head().chunked) co_await inside->write("0\r\n\r\n");
}

Task<> send_rest(net::Socket* caller, net::Socket* inside) {
  co_await caller->pass_to(inside, UINT64_MAX);
  inside->end_output();
}

Handled pass_response(Exchange* x, net::Socket* inside, const Preview* preview,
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
  x->take_over(response->head().status);
  const std::string head = outward_head(response->head(), *preview);
  co_await x->socket()->write(head);
  std::optional<SideTask> rest;
  if (upgraded) {
    co_await body->join();
    x->socket()->limit_waits(std::nullopt, std::nullopt);
    rest.emplace(x->services().loop, send_rest(x->socket().get(), inside));
  }
  co_await inside->pass_to(x->socket().get(), UINT64_MAX);
  if (rest) {
    inside->close();
    x->socket()->end_input();
    co_await rest->join();
  }
  co_return Result<>();
}

Handled preview(Exchange* x) {
  CARREL_CO_TRY(const uint16_t port, parse_port(x->path.at("port")));
  const Target target = x->target();
  CARREL_CO_TRY(auto sandbox, co_await x->conversations().acquire(x->who(), target));
  CARREL_CO_TRY(const Transfer transfer,
                co_await Transfer::to_port(std::move(sandbox), port, &x->cancellation));
  x->is_lasting = x->head().lists("upgrade", "websocket") || x->wants_events();
  net::Socket* inside = transfer.stream().get();
  const Preview parts = split_target(*x);
  const std::string head = inward_head(x->head(), parts, port);
  co_await inside->write(head);
  const SideTask body(x->services().loop, send_body(x, inside));
  Result<> outcome = co_await pass_response(x, inside, &parts, &body);
  if (outcome && x->status() != 101) {
    // The end of the connection may be all that marks the end of the body.
    Result<> whole = x->cancellation.check();
    if (whole && inside->peer_has_closed()) whole = co_await transfer.outcome();
    if (!whole) x->socket()->abort();
  }
  inside->close();
  co_await body.join();
  co_return outcome;
}

}  // namespace

std::vector<Route> port_routes() {
  Route root{.method = "*",
             .path = "/v1/conversations/{id}/ports/{port}",
             .operation = "previewPort",
             .summary =
                 "Pass a request of any method, or a WebSocket, to a server on the sandbox's "
                 "loopback. It gets none of "
                 "the caller's credentials, and its pages get an origin of their own.",
             .needs = Needs::shell,
             .takes = "*/*",
             .gives = "*/*",
             .handle = preview};
  Route deeper = root;
  deeper.path = "/v1/conversations/{id}/ports/{port}/{path...}";
  deeper.operation = "previewPortPath";
  return {root, deeper};
}

}  // namespace carrel::api::http
