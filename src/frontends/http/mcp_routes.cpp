// MCP's streamable HTTP transport, in both protocol styles.
#include "frontends/http/mcp_sessions.h"
#include "frontends/http/route.h"
#include "lib/address/address.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "services/conversations/notice_inbox.h"

namespace carrel::frontends::http {
namespace {

constexpr int kHeaderMismatch = -32020;

// MCP requires this check against DNS rebinding, although a rebinding page would have no token.
Result<> check_origin(const net::Head& head) {
  const std::string_view origin = head.header("origin");
  const auto url = parse_server_url(origin);
  if (origin.empty() || (url && is_loopback(url->host))) return {};
  return fail(Code::forbidden, concat("MCP is not served to a page from ", quote(origin)),
              "call it from a server, which sends no Origin");
}

std::string mirrored(const net::Head& head, std::string_view name) {
  const std::string_view value = head.header(name);
  using mcp_words::kEncodedEnd;
  using mcp_words::kEncodedStart;
  const size_t marks = kEncodedStart.size() + kEncodedEnd.size();
  if (value.size() < marks || !value.starts_with(kEncodedStart) || !value.ends_with(kEncodedEnd))
    return std::string(value);
  return from_base64(value.substr(kEncodedStart.size(), value.size() - marks)).value_or("");
}

// Proxies route by the headers, so in the stateless style they must say what the body says.
RpcResult<mcp::ProtocolStyle> check_headers(const net::Head& head, const json::value& message) {
  const json::object* params = object_at(message.if_object(), "params");
  const std::string stated = mcp::stated_version(params);
  const std::string_view version = head.header("mcp-protocol-version");
  const std::string method = text_at(message.if_object(), "method");
  if (stated.empty() && version != mcp::kStatelessVersion) {
    if (version.empty() || method == "initialize" || mcp::is_handshake_version(version))
      return mcp::ProtocolStyle::handshake;
    return std::unexpected(mcp::unsupported_version(version));
  }
  if (id_of(message).is_null()) return mcp::ProtocolStyle::stateless;
  const auto mismatch = [](std::string_view header) {
    return rpc_fail(kHeaderMismatch,
                    concat("the header ", header, " is missing, or differs from the body"));
  };
  if (!stated.empty() && version != stated) return mismatch("MCP-Protocol-Version");
  CARREL_CHECK(mcp::check_stateless(params));
  if (mirrored(head, "mcp-method") != method) return mismatch("Mcp-Method");
  if (method == "tools/call" && mirrored(head, "mcp-name") != text_at(params, "name"))
    return mismatch("Mcp-Name");
  return mcp::ProtocolStyle::stateless;
}

int status_of(const json::value& response, mcp::ProtocolStyle style) {
  const json::object* error = object_at(response.if_object(), "error");
  const int64_t code = error != nullptr ? error->at("code").as_int64() : 0;
  if (code == kMethodNotFound && style == mcp::ProtocolStyle::stateless) return 404;
  return code == kInvalidRequest ? 400 : 200;
}

// The response is plain JSON, unless there is progress to report first.
Task<> send_progress(Exchange* x, json::value message) {
  if (!x->wants_events()) co_return;
  if (!x->response.sends_events()) std::ignore = co_await x->response.begin_events();
  std::ignore = co_await x->response.send_event("message", message);
}

Handled send_response(Exchange* x, const std::optional<json::value>& response,
                      mcp::ProtocolStyle style) {
  if (!response) return x->response.reply_empty(202);
  return x->response.sends_events() ? x->response.send_event("message", *response)
                                    : x->response.reply(*response, status_of(*response, style));
}

Result<McpSessions::Session> session_of(const Exchange& x, const std::string& id) {
  if (auto session = x.shared().mcp.find({x.who()->scope.tenant, x.id()}, id))
    return std::move(*session);
  return fail(Code::not_found, "the MCP session has ended",
              "send initialize again; the conversation and its files are still there");
}

constexpr auto kMcpQuery =
    std::to_array<Parameter>({{"interactive", Parameter::Type::boolean, false,
                               "Let requests for access wait in /v1/approvals. Otherwise they are "
                               "denied at once, unless an admin's client offers elicitation."}});

Handled post(Exchange* x) {
  CARREL_CO_CHECK(check_origin(x->head()));
  Result<json::value> message = co_await x->request.read_json();
  if (!message && message.error().code != Code::invalid_request)
    co_return std::unexpected(message.error());
  const auto style =
      message ? check_headers(x->head(), *message) : rpc_fail(kParseError, message.error().message);
  if (!style) {
    const json::value refusal =
        error_response(message ? id_of(*message) : json::value(), style.error());
    co_return co_await x->response.reply(refusal, 400);
  }
  std::string id(*style == mcp::ProtocolStyle::handshake ? x->head().header("mcp-session-id") : "");
  if (*style == mcp::ProtocolStyle::handshake &&
      text_at(message->if_object(), "method") == "initialize") {
    id = x->shared().mcp.open({x->who()->scope.tenant, x->id()});
    x->response.add_header("Mcp-Session-Id", id);
  }
  CARREL_CO_TRY(McpSessions::Session session, session_of(*x, id));
  if (!session.server)
    session.server = std::make_shared<mcp::Server>(x->services().loop, session.tool_session);

  if (text_at(message->if_object(), "method") == "subscriptions/listen") x->is_lasting = true;
  mcp::Sender sender{
      .who = x->who(),
      .notify = [x](json::value progress) { return send_progress(x, std::move(progress)); },
      .cancellation = &x->cancellation,
      .takes_requests = !id.empty() && x->wants_events(),
      .interactive = x->query.flag("interactive")};
  const std::optional<json::value> response =
      co_await session.server->handle(std::move(*message), &sender);
  Result<> sent = x->cancellation.check();
  if (sent && (response || !x->response.sends_events()))
    sent = co_await send_response(x, response, *style);
  if (sender.carried.notices.empty() && sender.carried.remarks.empty()) co_return sent;

  // A write succeeds as soon as the kernel has it, even if the client closed long before.
  bool arrived = sent.has_value();
  if (arrived) arrived = co_await x->socket()->delivered();
  const NoticeInbox inbox = x->inbox();
  if (arrived) co_await acknowledge(inbox, sender.carried.notices);
  if (!arrived) session.tool_session->session_notices().put_back(sender.carried);
  co_return sent;
}

Handled follow_session(Exchange* x) {
  CARREL_CO_CHECK(check_origin(x->head()));
  const std::string id(x->head().header("mcp-session-id"));
  if (id.empty() || !x->wants_events()) {
    x->response.refuse_method("POST, DELETE");
    co_return fail(Code::invalid_request, "GET opens the stream of a session",
                   "send Mcp-Session-Id and `Accept: text/event-stream`, or use POST");
  }
  CARREL_CO_TRY(const McpSessions::Session session, session_of(*x, id));
  x->is_lasting = true;
  CARREL_CO_CHECK(co_await x->response.begin_events());
  const mcp::Sender sender{.who = x->who(), .notify = [x](json::value message) {
                             return send_progress(x, std::move(message));
                           }};
  co_await session.server->announce_changes(&sender, &x->cancellation);
  co_return Result<>();
}

Handled end_session(Exchange* x) {
  CARREL_CO_CHECK(check_origin(x->head()));
  const std::string id(x->head().header("mcp-session-id"));
  if (id.empty())
    co_return fail(Code::invalid_request, "the request names no session",
                   "send the header Mcp-Session-Id");
  CARREL_CO_CHECK(session_of(*x, id));
  x->shared().mcp.close({x->who()->scope.tenant, x->id()}, id);
  co_return co_await x->response.reply_empty();
}

}  // namespace

std::vector<Route> mcp_routes() {
  constexpr std::string_view kPath = "/v1/conversations/{id}/mcp";
  return {
      {.method = "POST",
       .path = kPath,
       .operation = "mcp",
       .summary = "MCP over streamable HTTP, with a handshake or stateless.",
       .query = kMcpQuery,
       .takes = kJsonType,
       .statuses = "200 202",
       .gives = "JsonRpc",
       .streams = "JsonRpc",
       .handle = post},
      {.method = "GET",
       .path = kPath,
       .operation = "followMcpSession",
       .summary = "Hear when the tools of the session that Mcp-Session-Id names have changed.",
       .query = kMcpQuery,
       .streams = "JsonRpc",
       .handle = follow_session},
      {.method = "DELETE",
       .path = kPath,
       .operation = "endMcpSession",
       .summary = "End the session that Mcp-Session-Id names.",
       .query = kMcpQuery,
       .statuses = "204",
       .handle = end_session},
  };
}

}  // namespace carrel::frontends::http
