#include "api/mcp/tool.h"
#include "api/shapes.h"
#include "base/files.h"
#include "base/text.h"

namespace carrel::api::mcp {
namespace {

constexpr auto kAccessParameters = std::to_array<Parameter>({
    {"kind", Parameter::Type::string, true, "`network` or `path`."},
    {"target", Parameter::Type::string, true,
     "As the denial gave it: a host (for ports 80 and 443), HOST:PORT, or a path in a mount."},
    {"reason", Parameter::Type::string, true, "Why you need it, for the person who decides."},
});

constexpr std::string_view kQuestionKey = "approval";

std::string describe_access(const SandboxFacts& facts) {
  return "Asks a person to let this sandbox reach one host, or to open one read-only, protected or "
         "hidden path of a mount, and waits for the answer. If it is approved, try again at once. "
         "With nobody to ask it is denied. After a denial, do not look for another way: say what "
         "you could not do. " +
         describe_lifetime(facts);
}

json::object question_about(const Approval& approval) {
  json::object choice{{"type", "boolean"}, {"title", "Allow it"}, {"default", false}};
  json::object schema{{"type", "object"}, {"required", array_of({"approve"})}};
  schema["properties"].emplace_object()["approve"] = std::move(choice);
  const bool is_host = approval.wanted.denial_kind() == DenialKind::network;
  return {{"message",
           concat("The agent asks ",
                  is_host ? "to connect, from the machine that runs Carrel, to " : "for access to ",
                  quote(approval.wanted.target), ", for the rest of this conversation. ",
                  approval.caveat, approval.caveat.empty() ? "" : " ",
                  "The agent's own words: ", quote(approval.reason))},
          {"requestedSchema", std::move(schema)}};
}

// An answer that could not be carried out has denied the request, with the cause.
Task<> take_answer(const ToolCall* call, std::string id, const json::object* answer) {
  const json::object* content = object_at(answer, "content");
  const json::value* approve = content != nullptr ? content->if_contains("approve") : nullptr;
  const bool yes = text_at(answer, "action") == "accept" && approve != nullptr && *approve == true;
  std::ignore = co_await call->workspace->approvals().decide(call->who, id, yes);
}

// Whichever comes first counts: the client's answer, or one through `carrel approve`.
Task<> ask_client(const ToolCall* call, std::shared_ptr<const Approval> approval,
                  Cancellation* settled) {
  const json::object question = question_about(*approval);
  const std::optional<json::object> answer = co_await call->elicit(question, settled);
  if (answer) co_await take_answer(call, approval->id, &*answer);
  if (!answer && !call->is_interactive())
    call->workspace->approvals().withdraw(approval->id, "the client did not ask its user");
}

ToolResult outcome_of(const Approval& approval) {
  json::object structured = approval_json(approval);
  Denials denials;
  if (approval.denial) denials.listed.push_back(*approval.denial);
  structured["denials"] = denials_json(denials);
  if (approval.denial)
    return {.remarks = denials.remarks(), .structured = std::move(structured), .is_error = true};
  const bool is_path = approval.wanted.denial_kind() == DenialKind::path;
  return {
      .text = concat("Approved: ", printable(approval.wanted.target), ". Try again now.",
                     is_path ? " In a read-only folder it has been made, empty, if it was missing, "
                               "and can be written in place but not replaced or removed."
                             : ""),
      .structured = std::move(structured)};
}

ToolResult input_required(const Approval& approval) {
  json::object asked{{"resultType", "input_required"}, {"requestState", approval.id}};
  asked["inputRequests"].emplace_object()[kQuestionKey] =
      json::object{{"method", "elicitation/create"}, {"params", question_about(approval)}};
  return {.interim = std::move(asked)};
}

Task<Result<ToolResult>> resume_request(ToolCall call) {
  Approvals& approvals = call.workspace->approvals();
  CARREL_CO_TRY(const auto approval,
                approvals.find(*call.who, text_at(&call.params, "requestState")));
  if (approval->conversation.tenant != call.who->scope.tenant ||
      approval->conversation.id != call.workspace->target().conversation.value_or(""))
    co_return fail(Code::not_found, "the request is another conversation's", "ask again");
  const json::object* answer = object_at(object_at(&call.params, "inputResponses"), kQuestionKey);
  if (answer == nullptr && approval->status == Approval::Status::pending)
    co_return input_required(*approval);
  if (answer != nullptr) co_await take_answer(&call, approval->id, answer);
  co_await approvals.wait(approval, &call.state->cancellation);
  co_return outcome_of(*approval);
}

Task<Result<ToolResult>> request_access(ToolCall call) {
  if (call.params.contains("requestState")) co_return co_await resume_request(std::move(call));
  Approvals::Asked asked{.target = call.arguments.text("target"),
                         .reason = call.arguments.text("reason")};
  CARREL_CO_TRY(asked.kind, parse_denial_kind(call.arguments.text("kind")));
  if (asked.kind == DenialKind::path && !asked.target.empty())
    asked.target = resolve_against(call.workspace->directory(), asked.target);
  // Before a sandbox is made for a request that could not be granted.
  CARREL_CO_TRY(const SandboxFacts facts, co_await call.workspace->facts(call.who));
  CARREL_CO_CHECK(widening_for(facts.environment.boundary, asked.kind, asked.target));

  // Only an admin may widen a boundary, so nobody else's client is asked.
  const bool elicits = call.who->scope.admin && call.elicitation != Elicitation::none;
  asked.can_ask = elicits || call.is_interactive();
  CARREL_CO_TRY(auto sandbox, co_await call.sandbox());
  Approvals& approvals = call.workspace->approvals();
  CARREL_CO_TRY(const auto approval, approvals.request(call.who, std::move(sandbox), asked));
  if (!approval)
    co_return ToolResult{
        .text =
            "The boundary allows that already, so nobody was asked. A name that leads to a private "
            "address is still denied, until the user names that address in [network] hosts."};
  if (approval->status != Approval::Status::pending) co_return outcome_of(*approval);
  if (elicits && call.elicitation == Elicitation::in_result) co_return input_required(*approval);

  Cancellation settled;
  std::optional<SideTask> asking;
  if (elicits) asking.emplace(call.workspace->loop(), ask_client(&call, approval, &settled));
  co_await approvals.wait(approval, &call.state->cancellation);
  settled.cancel();
  if (asking) co_await asking->join();
  co_return outcome_of(*approval);
}

}  // namespace

Tool request_access_tool() {
  return {.name = "request_access",
          .parameters = kAccessParameters,
          .describe = describe_access,
          .run = request_access};
}

}  // namespace carrel::api::mcp
