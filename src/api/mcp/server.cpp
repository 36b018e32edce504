#include "api/mcp/server.h"

#include <boost/json/serialize.hpp>

#include <algorithm>
#include "base/scope.h"
#include "base/text.h"

namespace carrel::api::mcp {
namespace {

using namespace std::chrono_literals;

// Its responses are all held until the last is ready.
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
  const RpcResult<Era> era = eras_.classify(*request);
  if (!era) co_return error_response(id, era.error());

  const std::string key = json::serialize(id);
  const auto state = std::make_shared<CallState>(loop_);
  if (!open_.emplace(key, state).second) {
    co_return error_response(
        id, rpc_fail(kInvalidRequest, "a request with this id is still open").error());
  }
  const AtExit forget([&] { open_.erase(key); });
  if (sender->cancellation != nullptr)
    sender->cancellation->when_cancelled([state] { state->cancel(); });
  const std::string method = request->method;
  RpcResult<> result = co_await dispatch(std::move(*request), *era, sender, state);
  if (state->cancellation.cancelled()) co_return std::nullopt;

  if (!result) co_return error_response(id, result.error());
  if (*era == Era::stateless) mark_stateless(*result, method);
  co_return result_response(id, std::move(*result));
}

void Server::take_notification(const Request& request) {
  const json::value* id = request.params.if_contains("requestId");
  if (request.method != "notifications/cancelled" || id == nullptr) return;
  // Some clients also cancel requests that have finished.
  if (const auto found = open_.find(json::serialize(*id)); found != open_.end())
    found->second->cancel();
}

Elicitation Server::elicitation_for(const json::object& params, Era era,
                                    const Sender& sender) const {
  if (era == Era::stateless)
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
  for (const auto& [id, question] : questions_) {
    question->is_open = false;
    question->changed.notify();
  }
}

void Server::cancel_all() {
  closed_ = true;
  for (const auto& [id, state] : open_) state->cancel();
}

Task<RpcResult<>> Server::dispatch(Request request, Era era, Sender* sender,
                                   std::shared_ptr<CallState> state) {
  if (request.method == "tools/call")
    co_return co_await call_tool(std::move(request.params), era, sender, state);
  if (request.method == "tools/list") co_return co_await list_tools(sender->who);
  if (request.method == "initialize") {
    client_elicits_ = offers_forms(object_at(&request.params, "capabilities"));
    co_return initialize_result(request.params);
  }
  if (request.method == "server/discover") co_return discover_result();
  if (request.method == "ping" && era == Era::handshake) co_return json::object();
  co_return rpc_fail(kMethodNotFound, concat("there is no method ", quote(request.method)));
}

Task<RpcResult<>> Server::list_tools(const Authority* who) {
  const Result<SandboxFacts> facts = co_await workspace_->facts(who);
  if (!facts) co_return internal(facts.error());
  json::object result;
  result["tools"] = offered_tools_json(*facts);
  co_return result;
}

Task<RpcResult<>> Server::call_tool(json::object params, Era era, Sender* sender,
                                    std::shared_ptr<CallState> state) {
  const json::string* name = string_at(&params, "name");
  if (name == nullptr) co_return rpc_fail(kInvalidParams, "tools/call needs a name");
  const Result<SandboxFacts> facts = co_await workspace_->facts(sender->who);
  if (!facts) co_return tool_result_json(std::unexpected(facts.error()), {});
  const Result<const Tool*> tool = find_offered_tool(*name, *facts);
  if (!tool && tool.error().code == Code::not_granted)
    co_return tool_result_json(std::unexpected(tool.error()), {});
  if (!tool) co_return rpc_fail(kInvalidParams, error_text(tool.error()));
  // Discovery must work whatever comes with it, and some clients cannot call without an argument.
  if ((*tool)->parameters.empty()) params.erase("arguments");
  Result<Arguments> arguments =
      Arguments::check((*tool)->name, (*tool)->parameters, std::move(params["arguments"]));
  if (!arguments) co_return tool_result_json(std::unexpected(arguments.error()), {});

  const json::object* meta = object_at(&params, "_meta");
  const json::value* token = meta != nullptr ? meta->if_contains("progressToken") : nullptr;
  if (token != nullptr && is_request_id(*token)) {
    state->reporting = true;
    loop_.spawn(report_progress(*token, sender, state));
  }
  ToolCall call{.workspace = workspace_.get(),
                .who = sender->who,
                .arguments = std::move(*arguments),
                .state = state};
  call.interactive = sender->interactive;
  call.elicitation = elicitation_for(params, era, *sender);
  call.elicit = [this, sender](json::object question, Cancellation* withdrawn) {
    return elicit(std::move(question), sender, withdrawn);
  };
  call.params = std::move(params);
  Result<ToolResult> result = co_await (*tool)->run(std::move(call));
  state->finished = true;
  state->changed.notify();
  // No progress may follow the response.
  while (state->reporting) co_await state->changed.wait();
  if (result && result->interim) co_return std::move(*result->interim);
  const News news = co_await workspace_->take_news(sender->who);
  // A cancelled call gets no response, so the news must wait for the next one.
  if (state->cancellation.cancelled()) {
    workspace_->put_back(news);
  } else {
    std::ranges::copy(news.notices, std::back_inserter(sender->carried.notices));
    std::ranges::copy(news.remarks, std::back_inserter(sender->carried.remarks));
  }
  co_return tool_result_json(std::move(result), news);
}

Task<> Server::report_progress(json::value token, const Sender* sender,
                               std::shared_ptr<CallState> state) {
  const auto started = Clock::now();
  for (int64_t reported = 0; !state->finished && !state->cancellation.cancelled();) {
    const int64_t seconds = (Clock::now() - started) / 1s;
    if (seconds > reported) {
      reported = seconds;
      co_await sender->notify(progress_message(token, seconds, state->output_bytes));
    } else {
      co_await state->changed.wait_until(started + ((reported + 1) * 1s));
    }
  }
  state->reporting = false;
  state->changed.notify();
}

}  // namespace carrel::api::mcp
