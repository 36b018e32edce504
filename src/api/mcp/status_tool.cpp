#include <boost/json/serialize.hpp>

#include "api/mcp/tool.h"
#include "api/shapes.h"
#include "base/text.h"

namespace carrel::api::mcp {
namespace {

std::string describe_status(const SandboxFacts& facts) {
  return "Reports on the sandbox: its state, lifetime, limits and boundary, the tools that you "
         "have, "
         "and any that are missing, with the reason. It changes nothing. " +
         describe_lifetime(facts);
}

json::object status_json(const SandboxFacts& facts, const std::string& directory) {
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
      {"tools", offered_tools_json(facts)},
      {"missing_tools", missing_tools_json(facts)}};
}

Task<Result<ToolResult>> report_status(ToolCall call) {
  CARREL_CO_TRY(const SandboxFacts facts, co_await call.workspace->facts(call.who));
  json::object status = status_json(facts, call.workspace->directory());
  co_return ToolResult{.text = json::serialize(status), .structured = std::move(status)};
}

}  // namespace

Tool workspace_status_tool() {
  return {.name = "workspace_status",
          .read_only = true,
          .needs_shell = false,
          .describe = describe_status,
          .run = report_status};
}

}  // namespace carrel::api::mcp
