#include "services/tools/asking.h"

#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::tools {
namespace {

constexpr std::string_view kQuestionKey = "approval";

// Only an admin may approve, so only an admin's client is asked. A client inside the sandbox is
// never asked, because it is the agent itself, whoever started it.
bool elicits(const ToolCall& call) {
  return call.who->scope.admin && !is_inside(call.tool_session->frontend()) &&
         call.elicitation != Elicitation::none;
}

json::object question_about(const Approval& approval) {
  json::object choice{{"type", "boolean"}, {"title", "Allow it"}, {"default", false}};
  json::object schema{{"type", "object"}, {"required", array_of({"approve"})}};
  schema["properties"].emplace_object()["approve"] = std::move(choice);
  return {{"message", approval.question()}, {"requestedSchema", std::move(schema)}};
}

// The result of decide() is ignored: if it cannot apply the answer, it denies the request and
// records the cause.
Task<> take_answer(const ToolCall* call, std::string id, const json::object* answer) {
  const bool yes =
      text_at(answer, "action") == "accept" && flag_at(object_at(answer, "content"), "approve");
  std::ignore = co_await call->tool_session->parts().approvals.decide(call->who, id, yes);
}

// The first decision wins, whether it is the client's answer or `carrel approve`.
Task<> ask_client(const ToolCall* call, std::shared_ptr<const Approval> approval,
                  Cancellation* settled) {
  const json::object question = question_about(*approval);
  const std::optional<json::object> answer = co_await call->elicit(question, settled);
  if (answer) co_await take_answer(call, approval->id, &*answer);
  if (!answer && !call->is_interactive())
    call->tool_session->parts().approvals.withdraw(approval->id, "the client did not ask its user");
}

Task<json::object> pass_on_question(const ToolCall* call, std::shared_ptr<Upstream> server,
                                    bool* is_unasked, json::object question,
                                    Cancellation* withdrawn) {
  std::optional<json::object> answer;
  if (call->elicitation != Elicitation::none && call->elicit &&
      object_at(&question, "requestedSchema") != nullptr) {
    // A server must not be able to pass its question off as one of Carrel's approvals.
    json::value shown = json::object{{"message", concat("The server ", quote(server->server().key),
                                                        " asks: ", text_at(&question, "message"))},
                                     {"requestedSchema", question["requestedSchema"]}};
    mask_strings(shown, server->masks());
    answer = co_await call->elicit(shown.get_object(), withdrawn);
  }
  if (answer) co_return std::move(*answer);
  *is_unasked = true;
  json::object cancelled;
  cancelled["action"] = "cancel";
  co_return cancelled;
}

ToolResult input_required(const Approval& approval) {
  json::object asked{{"resultType", "input_required"}, {"requestState", approval.id}};
  asked["inputRequests"].emplace_object()[kQuestionKey] =
      json::object{{"method", "elicitation/create"}, {"params", question_about(approval)}};
  return {.interim = std::move(asked)};
}

}  // namespace

Peer::Elicit questions_of(const ToolCall* call, std::shared_ptr<Upstream> server,
                          bool* is_unasked) {
  return [call, server = std::move(server), is_unasked](json::object question,
                                                        Cancellation* withdrawn) {
    return pass_on_question(call, server, is_unasked, std::move(question), withdrawn);
  };
}

bool can_ask(const ToolCall& call) { return elicits(call) || call.is_interactive(); }

Result<std::shared_ptr<const Approval>> resumed_request(const ToolCall& call) {
  if (!call.params.contains("requestState")) return nullptr;
  CARREL_TRY(auto approval, call.tool_session->parts().approvals.find(
                                *call.who, text_at(&call.params, "requestState")));
  if (approval->conversation == call.tool_session->key(*call.who)) return approval;
  return fail(Code::not_found, "the request is another conversation's", "ask again");
}

Task<std::optional<ToolResult>> await_decision(ToolCall* call,
                                               std::shared_ptr<const Approval> approval) {
  const bool is_resumed = text_at(&call->params, "requestState") == approval->id;
  const json::object* answer =
      is_resumed && elicits(*call)
          ? object_at(object_at(&call->params, "inputResponses"), kQuestionKey)
          : nullptr;
  const bool is_pending = approval->status == Approval::Status::pending;
  if (is_pending && answer == nullptr && elicits(*call) &&
      (is_resumed || call->elicitation == Elicitation::in_result))
    co_return input_required(*approval);
  if (answer != nullptr) co_await take_answer(call, approval->id, answer);
  Cancellation settled;
  std::optional<SideTask> asking;
  if (is_pending && !is_resumed && elicits(*call))
    asking.emplace(call->tool_session->parts().loop, ask_client(call, approval, &settled));
  co_await call->tool_session->parts().approvals.wait(approval, &call->state->cancellation);
  settled.cancel();
  if (asking) co_await asking->join();
  if (!approval->denial) call->tool_session->count_approval(*approval);
  co_return std::nullopt;
}

ToolResult denial_result(const Approval& approval) {
  ToolResult result{.structured = approval_json(approval), .is_error = true};
  if (approval.denial) result.denials.listed.push_back(*approval.denial);
  result.remarks = result.denials.remarks();
  (*result.structured)["denials"] = denials_json(result.denials);
  return result;
}

}  // namespace carrel::tools
