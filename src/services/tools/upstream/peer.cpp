#include "services/tools/upstream/peer.h"

#include "lib/async/log.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/json/line_reader.h"
#include "lib/json/mcp.h"
#include "model/text/last_words.h"

namespace carrel::tools {
namespace {

using namespace mcp_words;

constexpr size_t kMostLoggedLines = 100;
constexpr size_t kLongestQuotation = 1000;

json::object client_info() { return {{"name", "carrel"}, {"version", kVersion}}; }

std::string quotation(std::string_view text) { return printable(excerpt(text, kLongestQuotation)); }

Result<json::object> result_in(json::object response) {
  if (json::value* result = response.if_contains("result");
      result != nullptr && result->is_object())
    return std::move(result->get_object());
  const json::object* error = object_at(&response, "error");
  if (error == nullptr)
    return fail(Code::tool_failed, "answered with neither a result nor an error");
  return fail(Code::tool_failed, "answered with an error: " + quotation(text_at(error, "message")));
}

}  // namespace

bool Peer::is_stateless() const { return version_ == kStatelessVersion; }

void Peer::list_changed() const {
  if (on_list_changed_) on_list_changed_();
}

std::shared_ptr<Peer::Outgoing> Peer::prepare(json::object message) {
  auto outgoing = std::make_shared<Outgoing>(std::move(message));
  outgoing->answer = std::make_shared<Promise<Result<json::object>>>(loop_);
  return outgoing;
}

json::object Peer::request(std::string_view method, json::object params) {
  if (is_stateless()) {
    if (!params.contains("_meta")) params["_meta"].emplace_object();
    json::object& meta = params["_meta"].get_object();
    meta[kVersionKey] = version_;
    meta[kCapabilitiesKey].emplace_object();
    meta[kClientInfoKey] = client_info();
  }
  json::object message = std::move(notification(method, std::move(params)).get_object());
  message["id"] = ++last_id_;
  return message;
}

void Peer::notify(std::string_view method, json::object params) {
  if (!ending_) transmit(prepare(notification(method, std::move(params)).get_object()));
}

Task<Result<json::object>> Peer::exchange(std::string method, json::object params,
                                          Cancellation* cancellation, const Extras* extras) {
  const std::shared_ptr<Peer> self = shared_from_this();
  if (ending_) co_return fail(Code::tool_unavailable, ending_->message, ending_->hint);
  CARREL_CO_CHECK(cancellation->check());
  const int64_t id = last_id_ + 1;
  if (extras != nullptr && extras->on_progress)
    params["_meta"].emplace_object()["progressToken"] = id;
  const std::shared_ptr<Outgoing> outgoing = open_[id] =
      prepare(request(method, std::move(params)));
  const AtExit forget([&] { open_.erase(id); });
  if (extras != nullptr) {
    outgoing->headers = extras->headers;
    outgoing->on_progress = extras->on_progress;
  }
  transmit(outgoing);
  co_await outgoing->answer->wait(cancellation);
  if (outgoing->answer->value()) co_return std::move(*outgoing->answer->value());
  outgoing->abandoned.cancel();
  json::object about;
  about["requestId"] = id;
  if (method != "initialize" && !cancels_by_closing())
    notify("notifications/cancelled", std::move(about));
  co_return std::unexpected(cancellation->check().error());
}

Task<Result<json::object>> Peer::ask(std::string method, json::object params,
                                     Cancellation* cancellation, const Extras* extras) {
  CARREL_CO_TRY(json::object response,
                co_await exchange(std::move(method), std::move(params), cancellation, extras));
  co_return result_in(std::move(response));
}

// The handshake comes first, because some older servers exit at any other opening.
Task<Result<>> Peer::greet(Cancellation* cancellation) {
  json::object hello{{"protocolVersion", kHandshakeVersions.front()},
                     {"clientInfo", client_info()}};
  hello["capabilities"].emplace_object();
  CARREL_CO_TRY(json::object response,
                co_await exchange("initialize", hello, cancellation, nullptr));
  Result<json::object> said = result_in(std::move(response));
  if (said) {
    version_ = text_at(&*said, "protocolVersion");
    if (!is_handshake_version(version_))
      co_return fail(Code::tool_failed, concat("speaks the protocol version ", quote(version_),
                                               ", which Carrel does not"));
    const auto ready = prepare(notification("notifications/initialized", {}).get_object());
    transmit(ready);
    co_await ready->answer->wait(cancellation);
    ready->abandoned.cancel();
  } else {
    version_ = kStatelessVersion;
    const json::object nothing;
    Result<json::object> discovered = co_await ask("server/discover", nothing, cancellation);
    if (!discovered) co_return std::unexpected(said.error());
    said = std::move(discovered);
  }
  const json::object* tools = object_at(object_at(&*said, "capabilities"), "tools");
  has_tools_ = tools != nullptr;
  if (flag_at(tools, "listChanged")) is_stateless() ? subscribe() : open_stream();
  co_return cancellation->check();
}

void Peer::subscribe() {
  json::object wanted;
  wanted["notifications"].emplace_object()["toolsListChanged"] = true;
  if (!ending_) transmit(prepare(request("subscriptions/listen", std::move(wanted))));
}

void Peer::end(Error cause) {
  if (ending_) return;
  const std::shared_ptr<Peer> self = shared_from_this();
  ending_ = std::move(cause);
  on_list_changed_ = nullptr;
  for (const auto& [id, outgoing] : open_) {
    outgoing->answer->give(fail(Code::tool_failed, ending_->message, ending_->hint));
    outgoing->abandoned.cancel();
  }
  pacer_.end();
  hang_up();
}

void Peer::log_line(std::string_view what, std::string_view text) {
  if (++lines_logged_ > kMostLoggedLines) return;
  log_info(what, Details().add("server", key_).add("line", quotation(text)));
  if (lines_logged_ == kMostLoggedLines)
    log_info("no more lines of this MCP server are logged", Details().add("server", key_));
}

void Peer::take_unreadable(std::string_view id, const Error& why) {
  const auto found = open_.find(static_cast<int64_t>(parse_unsigned(id).value_or(0)));
  if (found != open_.end()) found->second->answer->give(std::unexpected(why));
}

void Peer::take_text(std::string_view text) {
  const JsonPlaces verbatim{"result/structuredContent"};
  // Invalid JSON most often comes from quoting a file that is not UTF-8, so repair the encoding
  // first.
  Result<json::value> message =
      is_utf8(text) ? parse_json(text, "it", verbatim) : parse_json(to_utf8(text), "it", verbatim);
  if (message && string_at(message->if_object(), "jsonrpc") != nullptr)
    return take(std::move(*message));
  log_line("skipped a line of an MCP server that is no message", text);
  if (message || !text.contains(R"("jsonrpc")") || text.contains(R"("method")")) return;
  IdFinder finder;
  finder.feed(text);
  take_unreadable(
      finder.id(),
      {Code::tool_failed, "gave an answer that cannot be read: " + message.error().message, ""});
}

void Peer::take(json::value message) {
  json::object& members = message.get_object();
  const json::object* params = object_at(&members, "params");
  const std::string method = text_at(&members, "method");
  const auto request_named = [&](const json::value* id) {
    const auto found = open_.find(id != nullptr && id->is_int64() ? id->get_int64() : 0);
    return found != open_.end() ? found->second.get() : nullptr;
  };
  if (method.empty()) {
    if (Outgoing* asked = request_named(members.if_contains("id"))) {
      asked->answer->give(std::move(members));
      pacer_.forgive();
    }
  } else if (const json::value id = id_of(message); !id.is_null()) {
    // Carrel declares no client capability, so a ping is the only request that a server may send.
    const json::value response =
        method == "ping"
            ? result_response(id, {})
            : error_response(id, {kMethodNotFound, "Carrel does not pass on a server's requests"});
    if (!ending_) transmit(prepare(response.get_object()));
  } else if (method == kListChanged) {
    list_changed();
  } else if (method == "notifications/progress" && params != nullptr) {
    const Outgoing* asked = request_named(params->if_contains("progressToken"));
    if (asked != nullptr && asked->on_progress) asked->on_progress(*params);
  }
}

}  // namespace carrel::tools
