#include "lib/base/text.h"
#include "services/tools/survey.h"
#include "services/tools/tool.h"
#include "services/views/views.h"

namespace carrel::tools {
namespace {

std::string describe_status(const SandboxFacts& facts) {
  return "Reports on the sandbox: its state, lifetime, limits and boundary, the tools that you "
         "have, with their schemas, and any that are missing, with the reason. It needs no grant, "
         "and changes nothing. " +
         describe_lifetime(facts);
}

constexpr auto kDispatchParameters = std::to_array<Parameter>({
    {"tool", Parameter::Type::string, true, "The exact name, as workspace_status gives it."},
    {"arguments", Parameter::Type::object, false, "That tool's arguments. Default {}."},
});

std::string describe_dispatch(const SandboxFacts& facts) {
  return concat(
      "Calls a tool by its name. ",
      facts.environment.tools->dispatch
          ? "This workspace's own tools are not in your list, and are reached only this way. "
          : "It is needed only for one that is not in your list. ",
      "To see them and their schemas, call the separate workspace_status tool with {}. ",
      describe_lifetime(facts));
}

json::object status_json(const Catalogue& catalogue, const std::string& directory) {
  const SandboxFacts& facts = catalogue.facts();
  const Boundary& boundary = facts.environment.boundary;
  return {
      {"conversation", facts.conversation ? json::value(*facts.conversation) : json::value()},
      {"state", state_name(facts.state)},
      {"generation", facts.generation},
      {"environment", facts.environment.name},
      {"image", facts.environment.image},
      {"provider", facts.environment.provider},
      {"cwd", to_utf8(directory)},
      {"persistent", facts.conversation.has_value()},
      {"lifetime", describe_lifetime(facts)},
      {"boundary", json::object{{"summary", describe_boundary(facts)},
                                {"network", boundary.network.allow.empty() ? "none" : "allow_list"},
                                {"hosts", network_json(boundary.network)},
                                {"mounts", mounts_json(boundary.mounts)},
                                {"limits", limits_json(facts.environment.limits)}}},
      {"bundles", bundle_records_json(record_of(*facts.bundles))},
      {"expose", facts.environment.tools->dispatch ? "dispatch" : "direct"},
      {"tools", offered_json(catalogue)},
      {"missing_tools", missing_json(catalogue.missing)},
      {"warnings", array_of(catalogue.warnings)}};
}

Task<Result<ToolResult>> report_status(ToolCall* call) {
  CARREL_CO_TRY(const Catalogue catalogue, co_await survey(call));
  json::object status = status_json(catalogue, call->tool_session->directory());
  co_return ToolResult{.text = json_text(status), .structured = std::move(status)};
}

}  // namespace

Builtin workspace_status_tool() {
  return {.name = kStatusTool,
          .read_only = true,
          .needs_shell = false,
          .serves_inside = true,
          .describe = describe_status,
          .run = report_status};
}

Builtin workspace_tool() {
  return {.name = kDispatchTool,
          .parameters = kDispatchParameters,
          .needs_shell = false,
          .serves_inside = true,
          .describe = describe_dispatch};
}

}  // namespace carrel::tools
