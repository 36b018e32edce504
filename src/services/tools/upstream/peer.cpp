#include "services/tools/upstream/peer.h"

#include "lib/async/log.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/json/line_reader.h"
#include "lib/json/mcp.h"
#include "model/text/excerpt.h"

namespace carrel::tools {
namespace {

using namespace mcp_words;

constexpr size_t kMostLoggedLines = 100;
constexpr size_t kLongestQuotation = 1000;
constexpr int kMostInputRounds = 100;
constexpr size_t kMostQuestionsAtOnce = 8;
constexpr auto kPauseBeforeAskingAgain = std::chrono::milliseconds(250);
constexpr auto kTimeToTakeRoots = std::chrono::milliseconds(100);

json::object client_info() { return {{"name", "carrel"}, {"version", kVersion}}; }

std::string quotation(std::string_view text) { return printable(excerpt(text, kLongestQuotation)); }

std::string file_uri(std::string_view path) {
  std::string uri = "file://";
  for (const std::string_view name : split(path, '/')) uri += "/" + net::percent_encode(name);
  return path == "/" ? uri + "/" : uri;
}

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

json::object Peer::own_capabilities() const {
  json::object offered;
  offered["elicitation"].emplace_object()["form"].emplace_object();
  if (!roots_.empty()) offered["roots"].emplace_object();
  return offered;
}

json::object Peer::roots_result() const {
  json::object result;
  json::array& roots = result["roots"].emplace_array();
  for (const std::string& path : roots_)
    roots.push_back(json::object{{"uri", file_uri(path)}, {"name", to_utf8(path)}});
  return result;
}

json::object Peer::request(std::string_view method, json::object params) {
  if (is_stateless()) {
    if (!params.contains("_meta")) params["_meta"].emplace_object();
    json::object& meta = params["_meta"].get_object();
    meta[kVersionKey] = version_;
    meta[kCapabilitiesKey] = own_capabilities();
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
    outgoing->elicit = extras->elicit;
  }
  transmit(outgoing);
  co_await outgoing->answer->wait(cancellation);
  outgoing->elicit = nullptr;
  if (outgoing->questions > 0) outgoing->abandoned.cancel();
  while (outgoing->questions > 0) co_await question_ended_.wait();
  if (outgoing->answer->value()) co_return std::move(*outgoing->answer->value());
  outgoing->abandoned.cancel();
  json::object about;
  about["requestId"] = id;
  if (method != "initialize" && !cancels_by_closing())
    notify("notifications/cancelled", std::move(about));
  co_return std::unexpected(cancellation->check().error());
}

Task<Result<>> Peer::provide_input(const json::object* asked, json::object* params,
                                   Cancellation* cancellation, const Extras* extras) {
  params->erase("inputResponses");
  params->erase("requestState");
  if (const json::string* state = string_at(asked, "requestState"))
    (*params)["requestState"] = *state;
  const json::object* requests = object_at(asked, "inputRequests");
  if (requests == nullptr || requests->empty()) {
    co_await sleep_unless_cancelled(&loop_, kPauseBeforeAskingAgain, cancellation);
    co_return cancellation->check();
  }
  json::object responses;
  for (const json::key_value_pair& each : *requests) {
    const std::string method = text_at(each.value().if_object(), "method");
    const json::object* question = object_at(each.value().if_object(), "params");
    if (method == "roots/list") {
      responses[each.key()] = roots_result();
    } else if (method == "elicitation/create" && question != nullptr && extras != nullptr &&
               extras->elicit) {
      json::object answer = co_await extras->elicit(*question, cancellation);
      responses[each.key()] = std::move(answer);
    } else {
      co_return fail(Code::tool_failed,
                     concat("asked for ", quote(method), ", which Carrel does not pass on here"));
    }
  }
  (*params)["inputResponses"] = std::move(responses);
  co_return cancellation->check();
}

// The protocol has no sign that a server has taken its roots in, and the reference server checks
// them in the background. A ping shows that it has at least read them.
Task<> Peer::await_roots(Cancellation* cancellation) {
  const json::object nothing;
  std::ignore = co_await exchange("ping", nothing, cancellation, nullptr);
  co_await sleep_unless_cancelled(&loop_, kTimeToTakeRoots, cancellation);
}

Task<Result<json::object>> Peer::ask(std::string method, json::object params,
                                     Cancellation* cancellation, const Extras* extras) {
  const std::shared_ptr<Peer> self = shared_from_this();
  for (int round = 0; round < kMostInputRounds; ++round) {
    // Only a stateless server can ask for another round, and so needs a copy of what may be large.
    json::object sent = is_stateless() ? params : std::move(params);
    CARREL_CO_TRY(json::object response,
                  co_await exchange(method, std::move(sent), cancellation, extras));
    CARREL_CO_TRY(json::object result, result_in(std::move(response)));
    if (method == "tools/list" && std::exchange(has_new_roots_, false))
      co_await await_roots(cancellation);
    if (!is_stateless() || text_at(&result, "resultType") != "input_required") co_return result;
    CARREL_CO_CHECK(co_await provide_input(&result, &params, cancellation, extras));
  }
  co_return fail(Code::tool_failed,
                 concat("still asked for input after ", kMostInputRounds, " rounds"));
}

// The handshake comes first, because some older servers exit at any other opening.
Task<Result<>> Peer::greet(Cancellation* cancellation) {
  json::object hello{{"protocolVersion", kHandshakeVersions.front()},
                     {"clientInfo", client_info()}};
  hello["capabilities"] = own_capabilities();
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
  if (const json::object* offered = object_at(&*said, "capabilities")) capabilities_ = *offered;
  if (flag_at(object_at(&capabilities_, "tools"), "listChanged") ||
      (!is_stateless() && !roots_.empty()))
    is_stateless() ? subscribe() : open_stream();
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

void Peer::take_text(std::string_view text, const Outgoing* during) {
  const JsonPlaces verbatim{"result/structuredContent"};
  // Invalid JSON most often comes from quoting a file that is not UTF-8, so repair the encoding
  // first.
  Result<json::value> message =
      is_utf8(text) ? parse_json(text, "it", verbatim) : parse_json(to_utf8(text), "it", verbatim);
  if (message && string_at(message->if_object(), "jsonrpc") != nullptr)
    return take(std::move(*message), during);
  log_line("skipped a line of an MCP server that is no message", text);
  if (message || !text.contains(R"("jsonrpc")") || text.contains(R"("method")")) return;
  IdFinder finder;
  finder.feed(text);
  take_unreadable(
      finder.id(),
      {Code::tool_failed, "gave an answer that cannot be read: " + message.error().message, ""});
}

Task<> Peer::pass_question(std::shared_ptr<Peer> self, std::shared_ptr<Outgoing> call,
                           json::value id, json::object question) {
  ++call->questions;
  const Elicit elicit = call->elicit;
  json::object answer = co_await elicit(std::move(question), &call->abandoned);
  if (!self->ending_)
    self->transmit(self->prepare(result_response(id, std::move(answer)).get_object()));
  --call->questions;
  self->question_ended_.notify();
}

void Peer::take_request(const json::value& id, const std::string& method,
                        const json::object* params, const Outgoing* during) {
  if (ending_) return;
  json::value response =
      error_response(id, {kMethodNotFound, "Carrel does not pass on this request"});
  if (method == "ping") {
    response = result_response(id, {});
  } else if (method == "roots/list" && !roots_.empty()) {
    response = result_response(id, roots_result());
    has_new_roots_ = true;
  } else if (method == "elicitation/create" && params != nullptr) {
    // Where the transport does not say which call a question is about, only a single one is safe to
    // guess.
    std::vector<std::shared_ptr<Outgoing>> calls;
    for (const auto& [number, each] : open_) {
      if (each->elicit && (during == nullptr || during == each.get())) calls.push_back(each);
    }
    if (calls.size() == 1 && calls.front()->questions < kMostQuestionsAtOnce)
      return loop_.spawn(pass_question(shared_from_this(), calls.front(), id, *params));
    response = result_response(id, {{"action", "cancel"}});
  }
  transmit(prepare(std::move(response.get_object())));
}

void Peer::take(json::value message, const Outgoing* during) {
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
    take_request(id, method, params, during);
  } else if (method == kListChanged) {
    list_changed();
  } else if (method == "notifications/progress" && params != nullptr) {
    const Outgoing* asked = request_named(params->if_contains("progressToken"));
    if (asked != nullptr && asked->on_progress) asked->on_progress(*params);
  }
}

}  // namespace carrel::tools
