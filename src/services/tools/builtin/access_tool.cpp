#include "lib/base/files.h"
#include "lib/base/text.h"
#include "services/tools/asking.h"
#include "services/views/views.h"

namespace carrel::tools {
namespace {

constexpr auto kAccessParameters = std::to_array<Parameter>({
    {"kind", Parameter::Type::string, true, "`network` or `path`."},
    {"target", Parameter::Type::string, true,
     "As the denial gave it: a host (for ports 80 and 443), HOST:PORT, METHOD HOST/PATH, or a path "
     "in a mount."},
    {"reason", Parameter::Type::string, true, "Why you need it, for the person who decides."},
});

std::string describe_access(const SandboxFacts& facts) {
  return "Asks a person to let this sandbox reach one host, or to open one read-only, protected or "
         "hidden path of a mount, and waits for the answer. If it is approved, try again at once. "
         "With nobody to ask it is denied. After a denial, do not look for another way: say what "
         "you could not do. " +
         describe_lifetime(facts);
}

ToolResult approved_result(const Approval& approval) {
  json::object structured = approval_json(approval);
  structured["denials"].emplace_array();
  return {.text = concat("Approved: ", printable(approval.target), ". Try again now.",
                         approval.kind == DenialKind::path
                             ? " In a read-only folder it has been made, empty, if it was missing, "
                               "and can be written in place but not replaced or removed."
                             : ""),
          .structured = std::move(structured)};
}

// Returns null if the boundary already allows the target.
Task<Result<std::shared_ptr<const Approval>>> make_request(ToolCall* call) {
  Approvals::Asked asked{.target = call->arguments.text("target"),
                         .reason = call->arguments.text("reason"),
                         .can_ask = can_ask(*call),
                         .by_agent = call->tool_session->target().for_agent};
  CARREL_CO_TRY(asked.kind, parse_denial_kind(call->arguments.text("kind")));
  if (asked.kind == DenialKind::tool)
    co_return fail(
        Code::invalid_request, "a grant for a tool cannot be asked for",
        "use 'network' or 'path'; a tool that needs an approval asks for it when it is called");
  if (asked.kind == DenialKind::path && !asked.target.empty())
    asked.target = resolve_against(call->tool_session->directory(), asked.target);
  // Validate first, so that no sandbox is started for a request that could not be granted.
  CARREL_CO_TRY(const SandboxFacts facts, co_await call->tool_session->facts(call->who));
  CARREL_CO_CHECK(widening_for(facts.environment.boundary, asked.kind, asked.target));
  CARREL_CO_TRY(auto sandbox, co_await call->sandbox());
  co_return call->tool_session->parts().approvals.request(call->who, std::move(sandbox), asked);
}

Task<Result<ToolResult>> request_access(ToolCall* call) {
  CARREL_CO_TRY(std::shared_ptr<const Approval> approval, resumed_request(*call));
  if (!approval) {
    CARREL_CO_TRY(approval, co_await make_request(call));
  }
  if (!approval)
    co_return ToolResult{
        .text =
            "The boundary allows that already, so nobody was asked. A name that leads to a private "
            "address is still denied, until the user allows that address."};
  if (auto interim = co_await await_decision(call, approval)) co_return std::move(*interim);
  co_return approval->denial ? denial_result(*approval) : approved_result(*approval);
}

}  // namespace

Builtin request_access_tool() {
  return {.name = "request_access",
          .parameters = kAccessParameters,
          .serves_inside = true,
          .describe = describe_access,
          .run = request_access};
}

}  // namespace carrel::tools
