#include "frontends/mcp/server.h"

#include <algorithm>
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "services/tools/calls.h"
#include "services/tools/result.h"
#include "services/tools/resumable_call.h"
#include "services/tools/server_content.h"
#include "services/tools/survey.h"

namespace carrel::frontends::mcp {
namespace {

using namespace std::chrono_literals;
using tools::CallState;
using tools::Elicitation;
using tools::error_text;

// A batch is limited because all its responses are held until the last is ready.
constexpr size_t kLargestBatch = 32;

std::unexpected<RpcError> internal(const Error& error) {
  return rpc_fail(kInternalError, error_text(error));
}

json::value progress_message(const json::value& token, int64_t seconds, uint64_t output_bytes) {
  return notification("notifications/progress",
                      {{"progressToken", token},
                       {"progress", seconds},
                       {"message", concat("running for ", seconds, " s, with ", output_bytes,
                                          " bytes of output so far")}});
}

// Progress must increase, so `offset` adds the progress that was reported while the call was still
// waiting to start.
std::optional<json::value> relayed_progress(const json::value& token, json::object report,
                                            int64_t offset, std::optional<double>& last) {
  if (!report["progress"].is_number()) return std::nullopt;
  json::object params;
  params["progressToken"] = token;
  for (const std::string_view key : {"progress", "total"}) {
    if (report[key].is_number())
      params[key] =
          offset == 0 ? report[key] : report[key].to_number<double>() + static_cast<double>(offset);
  }
  if (const json::string* message = string_at(&report, "message"))
    params["message"] = masked(*message);
  const auto progress = params["progress"].to_number<double>();
  if (last && progress <= *last) return std::nullopt;
  last = progress;
  return notification("notifications/progress", std::move(params));
}

}  // namespace

Task<std::optional<json::value>> Server::handle(json::value message, Sender* sender) {
  if (!message.is_array() || message.get_array().empty())
    co_return co_await handle_one(std::move(message), sender);
  // Only version 2025-03-26 has batches, and it requires servers to take them.
  if (message.get_array().size() > kLargestBatch) {
    const RpcError error{kInvalidRequest, concat("too_large: the batch is over the limit of ",
                                                 kLargestBatch, " messages")};
    co_return error_response(nullptr, error);
  }
  json::array responses;
  for (json::value& each : message.get_array()) {
    std::optional<json::value> response = co_await handle_one(std::move(each), sender);
    if (response) responses.push_back(std::move(*response));
  }
  if (responses.empty()) co_return std::nullopt;
  co_return json::value(std::move(responses));
}

Task<std::optional<json::value>> Server::handle_one(json::value message, Sender* sender) {
  if (is_response(message)) take_response(message);
  if (closed_ || is_response(message)) co_return std::nullopt;
  const json::value id = id_of(message);
  RpcResult<Request> request = parse_request(std::move(message));
  if (!request) co_return error_response(id, request.error());
  if (id.is_null()) {
    take_notification(*request);
    co_return std::nullopt;
  }
  const RpcResult<ProtocolStyle> style = styles_.classify(*request);
  if (!style) co_return error_response(id, style.error());

  const std::string key = json_text(id);
  const auto state = std::make_shared<CallState>(loop_);
  if (!open_.emplace(key, state).second) {
    co_return error_response(
        id, rpc_fail(kInvalidRequest, "a request with this id is still open").error());
  }
  const AtExit forget([&] { open_.erase(key); });
  if (sender->cancellation != nullptr)
    sender->cancellation->when_cancelled([state] { state->cancel(); });
  const std::string method = request->method;
  const bool may_pause =
      (method == "tools/call" || method == "prompts/get" || method == "resources/read") &&
      elicitation_for(request->params, *style, *sender) == Elicitation::in_result;
  auto dispatching = may_pause ? dispatch_resumable(std::move(*request), sender, state)
                               : dispatch(std::move(*request), *style, sender, state);
  RpcResult<> result = co_await std::move(dispatching);
  if (state->cancellation.cancelled()) co_return std::nullopt;

  if (!result) co_return error_response(id, result.error());
  if (*style == ProtocolStyle::stateless) mark_stateless(*result, method);
  co_return result_response(id, std::move(*result));
}

Task<RpcResult<>> Server::dispatch_resumable(Request request, Sender* sender,
                                             std::shared_ptr<CallState> state) {
  CARREL_CO_TRY(auto call, tools::ResumableCall::resume(*tool_session_, *sender->who, request));
  const json::object* meta = object_at(&request.params, "_meta");
  const json::value token =
      meta->contains("progressToken") ? meta->at("progressToken") : json::value();
  if (!call) {
    call = std::make_shared<tools::ResumableCall>(tool_session_, *sender->who, request);
    loop_.spawn(run_resumable(tool_session_, call, std::move(request), sender->interactive));
  }
  co_return co_await call->await_result(token, sender->notify, state, &sender->carried);
}

Task<> Server::run_resumable(std::shared_ptr<tools::ToolSession> tool_session,
                             std::shared_ptr<tools::ResumableCall> call, Request request,
                             bool interactive) {
  Server server(tool_session->parts().loop, tool_session);
  Sender sender{
      .who = call->who(),
      .notify =
          [&call](json::value progress) { return call->report_progress(std::move(progress)); },
      .interactive = interactive,
      .resumable = call.get()};
  RpcResult<> result = co_await server.dispatch(std::move(request), ProtocolStyle::stateless,
                                                &sender, call->state());
  co_await call->finish(std::move(result), std::move(sender.carried));
}

void Server::take_notification(const Request& request) {
  const json::value* id = request.params.if_contains("requestId");
  if (request.method != "notifications/cancelled" || id == nullptr) return;
  // Some clients also cancel requests that have finished.
  if (const auto found = open_.find(json_text(*id)); found != open_.end()) found->second->cancel();
}

Elicitation Server::elicitation_for(const json::object& params, ProtocolStyle style,
                                    const Sender& sender) const {
  if (style == ProtocolStyle::stateless)
    return offers_forms(stated_capabilities(&params)) ? Elicitation::in_result : Elicitation::none;
  return client_elicits_ && sender.takes_requests ? Elicitation::by_request : Elicitation::none;
}

Task<std::optional<json::object>> Server::elicit(json::object question, const Sender* sender,
                                                 Cancellation* withdrawn) {
  const std::string id = "carrel-" + random_id();
  const auto asked = questions_[id] = std::make_shared<Question>(Event(loop_));
  const AtExit forget([&] { questions_.erase(id); });
  withdrawn->when_cancelled([asked] {
    asked->is_open = false;
    asked->changed.notify();
  });
  json::value request = notification("elicitation/create", std::move(question));
  request.as_object()["id"] = id;
  co_await sender->notify(request);
  while (asked->is_open) co_await asked->changed.wait();
  if (!withdrawn->cancelled()) co_return asked->answer;
  json::object about;
  about["requestId"] = id;
  const json::value withdrawal = notification("notifications/cancelled", std::move(about));
  co_await sender->notify(withdrawal);
  co_return std::nullopt;
}

void Server::take_response(const json::value& message) {
  const auto found = questions_.find(text_at(message.if_object(), "id"));
  if (found == questions_.end() || !std::exchange(found->second->is_open, false)) return;
  if (const json::object* result = object_at(message.if_object(), "result"))
    found->second->answer = *result;
  found->second->changed.notify();
}

void Server::stop_asking() {
  client_elicits_ = false;
  input_ended_ = true;
  tool_session_->list_watch().list_changed().notify();
  for (const auto& [id, question] : questions_) {
    question->is_open = false;
    question->changed.notify();
  }
}

void Server::cancel_all() {
  closed_ = true;
  tool_session_->cancel_paused_calls();
  tool_session_->list_watch().list_changed().notify();
  for (const auto& [id, state] : open_) state->cancel();
}

Task<RpcResult<>> Server::dispatch(Request request, ProtocolStyle style, Sender* sender,
                                   std::shared_ptr<CallState> state) {
  if (request.method == "tools/call")
    co_return co_await call_tool(std::move(request.params), style, sender, state);
  if (request.method == "tools/list") co_return co_await list_tools(sender, state);
  if (request.method == "subscriptions/listen" && style == ProtocolStyle::stateless)
    co_return co_await listen(std::move(request), sender, &state->cancellation);
  if (request.method == "initialize")
    client_elicits_ = offers_forms(object_at(&request.params, "capabilities"));
  if (request.method == "initialize" || request.method == "server/discover" ||
      tools::is_content_method(request.method)) {
    const Result<SandboxFacts> facts = co_await tool_session_->facts(sender->who);
    const bool has_content = facts && tools::may_have_content(*facts);
    if (request.method == "initialize") co_return initialize_result(request.params, has_content);
    if (request.method == "server/discover") co_return discover_result(has_content);
    if (has_content) co_return co_await pass_on_content(std::move(request), style, sender, state);
  }
  if (request.method == "ping" && style == ProtocolStyle::handshake) co_return json::object();
  co_return rpc_fail(kMethodNotFound, concat("there is no method ", quote(request.method)));
}

void Server::wake_when(Cancellation& cancellation) {
  cancellation.when_cancelled([weak = std::weak_ptr(tool_session_)] {
    if (const auto tool_session = weak.lock()) tool_session->list_watch().list_changed().notify();
  });
}

Task<bool> Server::next_change(uint64_t* seen, Cancellation* until) {
  while (!until->cancelled() && !closed_ && !input_ended_) {
    if (std::exchange(*seen, tool_session_->list_watch().list_changes()) !=
        tool_session_->list_watch().list_changes())
      co_return true;
    co_await tool_session_->list_watch().list_changed().wait();
  }
  co_return false;
}

Task<> Server::announce_changes(const Sender* sender, Cancellation* until) {
  wake_when(*until);
  const json::value message = notification(kListChanged, {});
  for (;;) {
    const bool changed = co_await next_change(&announced_, until);
    if (!changed) co_return;
    if (styles_.initialized()) co_await sender->notify(message);
  }
}

Task<RpcResult<>> Server::listen(Request request, const Sender* sender, Cancellation* until) {
  const json::object* asked = object_at(&request.params, "notifications");
  if (asked == nullptr)
    co_return rpc_fail(kInvalidParams, "subscriptions/listen needs notifications");
  const bool wants_changes = flag_at(asked, "toolsListChanged");
  json::object marked;
  marked["_meta"].emplace_object()[kSubscriptionKey] = request.id;
  json::object agreed = marked;
  json::object& kinds = agreed["notifications"].emplace_object();
  if (wants_changes) kinds["toolsListChanged"] = true;
  uint64_t seen = tool_session_->list_watch().list_changes();
  wake_when(*until);
  json::value message = notification("notifications/subscriptions/acknowledged", std::move(agreed));
  for (bool goes_on = true; goes_on;) {
    if (!message.is_null()) co_await sender->notify(message);
    goes_on = co_await next_change(&seen, until);
    message = wants_changes ? notification(kListChanged, marked) : json::value();
  }
  co_return marked;
}

tools::ToolCall Server::request_from(const Sender& sender, std::shared_ptr<CallState> state) const {
  return {.tool_session = tool_session_.get(),
          .who = sender.who,
          .state = std::move(state),
          .interactive = sender.interactive};
}

tools::ToolCall Server::call_from(json::object params, ProtocolStyle style, const Sender* sender,
                                  std::shared_ptr<CallState> state) {
  tools::ToolCall call = request_from(*sender, std::move(state));
  call.elicitation = elicitation_for(params, style, *sender);
  if (style == ProtocolStyle::handshake || sender->resumable != nullptr) {
    call.elicit = [this, sender](json::object question, Cancellation* withdrawn) {
      return sender->resumable != nullptr ? sender->resumable->ask(std::move(question), withdrawn)
                                          : elicit(std::move(question), sender, withdrawn);
    };
  }
  call.params = std::move(params);
  return call;
}

Task<RpcResult<>> Server::pass_on_content(Request request, ProtocolStyle style,
                                          const Sender* sender, std::shared_ptr<CallState> state) {
  tools::ToolCall call = call_from(std::move(request.params), style, sender, std::move(state));
  Result<json::object> result = co_await tools::ask_for_content(&call, request.method);
  if (result) co_return std::move(*result);
  co_return rpc_fail(result.error().code == Code::not_found ? kInvalidParams : kInternalError,
                     error_text(result.error()));
}

// Returns all tools on one page, because some clients never ask for a second.
Task<RpcResult<>> Server::list_tools(const Sender* sender, std::shared_ptr<CallState> state) {
  tools::ToolCall call = request_from(*sender, std::move(state));
  const Result<tools::Catalogue> catalogue = co_await tools::survey(&call);
  if (!catalogue) co_return internal(catalogue.error());
  json::object result;
  result["tools"] = listed_json(*catalogue, tool_session_->target().for_agent);
  tool_session_->tell_of_missing(*catalogue);
  if (const auto& on_listed = tool_session_->turn_hooks().on_listed) on_listed();
  co_return result;
}

Task<json::object> Server::with_preamble(tools::ToolResult result, Sender* sender,
                                         const CallState* state) {
  tools::ResultPreamble preamble = co_await tool_session_->take_preamble(sender->who);
  if (state->cancellation.cancelled()) {
    // A cancelled call gets no response, so the preamble must wait for the next one.
    tool_session_->session_notices().put_back(preamble);
  } else if (result.structured && result.is_foreign) {
    preamble = tool_session_->session_notices().glimpse(preamble);
  } else {
    std::ranges::copy(preamble.notices, std::back_inserter(sender->carried.notices));
    std::ranges::copy(preamble.remarks, std::back_inserter(sender->carried.remarks));
  }
  co_return tool_result_json(std::move(result), preamble);
}

Task<RpcResult<>> Server::call_tool(json::object params, ProtocolStyle style, Sender* sender,
                                    std::shared_ptr<CallState> state) {
  if (string_at(&params, "name") == nullptr)
    co_return rpc_fail(kInvalidParams, "tools/call needs a name");
  const std::string name = text_at(&params, "name");
  json::value arguments = std::move(params["arguments"]);
  const json::object* meta = object_at(&params, "_meta");
  const json::value* token = meta != nullptr ? meta->if_contains("progressToken") : nullptr;
  if (token != nullptr && is_request_id(*token)) {
    state->reporting = true;
    loop_.spawn(report_progress(*token, sender, state));
  }
  tools::ToolCall call = call_from(std::move(params), style, sender, state);
  tools::CallOutcome outcome = co_await tools::call_tool(&call, name, std::move(arguments));
  state->finished = true;
  state->changed.notify();
  // No progress may follow the response.
  while (state->reporting) co_await state->changed.wait();

  if (outcome.is_unlisted) co_return rpc_fail(kInvalidParams, error_text(outcome.result.error()));
  const bool is_refused = outcome.is_refusal && !outcome.result;
  tools::ToolResult result =
      outcome.result ? std::move(*outcome.result) : tools::error_result(outcome.result.error());
  if (result.interim) co_return std::move(*result.interim);
  // A client checks even an error against the tool's schema.
  if (outcome.has_output_schema && !result.is_foreign) result.structured.reset();
  if (is_refused) co_return tool_result_json(std::move(result), {});
  auto shaping = with_preamble(std::move(result), sender, state.get());
  co_return co_await std::move(shaping);
}

Task<> Server::report_progress(json::value token, const Sender* sender,
                               std::shared_ptr<CallState> state) {
  const auto started = Clock::now();
  std::optional<double> last;
  for (int64_t reported = 0; !state->cancellation.cancelled();) {
    const int64_t seconds = (Clock::now() - started) / 1s;
    std::optional<json::value> message;
    if (!state->progress.empty()) {
      message = relayed_progress(token, std::move(state->progress.front()), reported, last);
      state->progress.pop_front();
    } else if (state->finished) {
      break;
    } else if (seconds > reported && !state->is_with_server) {
      last = reported = seconds;
      message = progress_message(token, seconds, state->output_bytes);
    } else {
      co_await state->changed.wait_until(started + ((seconds + 1) * 1s));
    }
    if (message) co_await sender->notify(*message);
  }
  state->reporting = false;
  state->changed.notify();
}

}  // namespace carrel::frontends::mcp
