// Passes a request to a server inside the sandbox, one request to a connection.
#include <algorithm>

#include "frontends/http/forwarding.h"
#include "frontends/http/preview_hosts.h"
#include "frontends/http/route.h"
#include "lib/address/address.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel::frontends::http {
namespace {

// Request headers that hold the caller's credentials, or reveal Carrel's own origin.
constexpr std::string_view kKeptFromSandbox =
    "authorization cookie host origin referer sec-websocket-protocol x-forwarded-prefix";
// Response headers that would let a page in the sandbox affect Carrel's whole origin.
constexpr std::string_view kKeptFromCaller =
    "set-cookie clear-site-data strict-transport-security alt-svc service-worker-allowed nel "
    "report-to "
    "access-control-allow-credentials cache-control referrer-policy";
// Without allow-same-origin, a browser gives the page a unique origin.
constexpr std::string_view kOwnOrigin =
    "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads";

struct Preview {
  // `prefix` is Carrel's part of the path, without a final slash. `target` is the sandbox's part,
  // with the query.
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

net::Headers inward_headers(const net::Head& head, const Preview& preview, uint16_t port) {
  net::Headers headers = net::without(head.headers, kKeptFromSandbox);
  headers.emplace_back("host", concat("localhost:", port));
  headers.emplace_back("x-forwarded-prefix", preview.prefix);
  return without_bearer_protocol(std::move(headers), head);
}

void confine_response(net::Headers& headers, const Preview& preview) {
  headers = net::without(headers, kKeptFromCaller);
  for (auto& [name, value] : headers) {
    if (name == "location" && value.starts_with('/') && !value.starts_with("//") &&
        !value.starts_with(preview.prefix)) {
      value.insert(0, preview.prefix);
    }
  }

  headers.emplace_back("content-security-policy", kOwnOrigin);
  headers.emplace_back("cache-control", "no-store");
  // The path may hold a pass.
  headers.emplace_back("referrer-policy", "no-referrer");
}

Handled pass_to_port(Exchange* x, std::shared_ptr<SandboxHandle> sandbox, uint16_t port) {
  const Preview parts = split_target(*x);
  const Forwarding how{parts.target, inward_headers(x->head(), parts, port),
                       [&parts](net::Headers& headers) { confine_response(headers, parts); }};
  co_return co_await forward(x, std::move(sandbox), port, &how);
}

Handled preview(Exchange* x) {
  CARREL_CO_TRY(const uint16_t port, parse_port(x->path.at("port")));
  CARREL_CO_TRY(auto sandbox, co_await x->acquire_sandbox());
  co_return co_await pass_to_port(x, std::move(sandbox), port);
}

// A browser cannot set headers on an iframe's requests, so this signed pass goes in the path.
struct PreviewPass {
  std::string token;
  std::string tenant;
  std::string conversation;
  uint16_t port = 0;
  uint64_t expires_ms = 0;
  CARREL_FIELDS(token, tenant, conversation, port, expires_ms)
};

constexpr uint64_t kPassLifetimeMs = 3'600'000;
constexpr auto kPassFields = std::to_array<Parameter>(
    {{"port", Parameter::Type::integer, true, "On the sandbox's loopback.", 1, 65535}});

Handled make_pass(Exchange* x) {
  CARREL_CO_TRY(const LabelledToken token, x->services().tokens.own(*x->who()));
  const PreviewPass pass{token.id, x->who()->scope.tenant, x->id(),
                         static_cast<uint16_t>(x->body.number("port", 0)),
                         static_cast<uint64_t>(unix_milliseconds()) + kPassLifetimeMs};
  const std::string bytes = wire::encode(pass);
  CARREL_CO_TRY(const std::string proof, x->services().tokens.sign(token.id, bytes));
  CARREL_CO_TRY(const auto host, co_await x->shared().previews.host_for(x, pass.port));
  json::object body;
  body["host"] = host ? json::value(*host) : json::value();
  body["url"] = concat("/preview/", to_hex(bytes), ".", to_hex(proof), "/");
  body["expires"] = format_time(static_cast<int64_t>(pass.expires_ms));
  co_return co_await x->response.reply(body, 201);
}

Result<PreviewPass> check_pass(const Tokens& tokens, std::string_view text) {
  const size_t dot = text.find('.');
  const std::string bytes = from_hex(text.substr(0, dot)).value_or("");
  Result<PreviewPass> pass = wire::decode<PreviewPass>(bytes);
  const Result<std::string> proof = tokens.sign(pass ? pass->token : "", bytes);
  if (proof && same_secret(to_hex(*proof), text.substr(dot + 1)) &&
      std::cmp_less(unix_milliseconds(), pass->expires_ms))
    return pass;
  return fail(Code::unauthenticated, "the link to this preview has expired, or was altered",
              "open the preview again");
}

Handled follow_pass(Exchange* x) {
  x->authority.reset();

  CARREL_CO_TRY(const PreviewPass pass, check_pass(x->services().tokens, x->path.at("pass")));
  CARREL_CO_TRY(Authority who, x->services().tokens.authority_of(pass.token));
  CARREL_CO_CHECK(enter_tenant(who, pass.tenant));
  // A token's holder can make a pass without asking for it.
  CARREL_CO_CHECK(require_shell(who));
  x->authority = std::move(who);
  x->path["id"] = pass.conversation;
  // An open page must not wake a sleeping sandbox, whose server would not have survived the sleep
  // anyway.
  CARREL_CO_TRY(auto sandbox, co_await x->conversations().peek(x->who(), x->id()));
  if (!sandbox)
    co_return fail(Code::port_closed, "the sandbox is not running", "start its server again");
  co_return co_await pass_to_port(x, std::move(sandbox), pass.port);
}

Handled preview_with_pass(Exchange* x) {
  const Result<> outcome = co_await follow_pass(x);
  co_return co_await show_error_in_frame(x, outcome);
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
  return {root,
          deeper,
          {.method = "POST",
           .path = "/v1/conversations/{id}/previews",
           .operation = "createPreview",
           .summary = "Give one port a `host` of its own, which needs no token until this one "
                      "ends. `url` is a path on this server that does the same for an hour, for "
                      "pages whose links are relative.",
           .needs = Needs::shell,
           .fields = kPassFields,
           .statuses = "201",
           .gives = "Preview",
           .handle = make_pass},
          {.method = "*",
           .path = "/preview/{pass}/{path...}",
           .operation = "previewWithPass",
           .summary = "As previewPort, by such a link.",
           .needs = Needs::nothing,
           .takes = "*/*",
           .gives = "*/*",
           .handle = preview_with_pass}};
}

}  // namespace carrel::frontends::http
