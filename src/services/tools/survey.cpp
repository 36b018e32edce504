#include "services/tools/survey.h"

#include <algorithm>

#include "lib/base/text.h"

namespace carrel::tools {
namespace {

std::vector<ToolServer> servers_in(const SandboxFacts& facts) {
  std::vector<ToolServer> servers = facts.environment.tools->servers;
  for (const BundleState& bundle :
       facts.bundles ? facts.bundles->all() : std::span<const BundleState>()) {
    if (!bundle.content || !bundle.content->manifest.server) continue;
    ToolServer& server = servers.emplace_back(*bundle.content->manifest.server);
    server.key = bundle.key;
    server.command = command_in(bundle, server.command);
    server.variables[std::string(kBundleVariable)] = bundle.folder();
  }
  return servers;
}

// Whether no server could change the answer, since what a file declares comes first.
bool is_settled(const SandboxFacts& facts, const Viewpoint& viewpoint) {
  if (!viewpoint.only) return false;
  const Catalogue declared = decide({facts}, viewpoint);
  return !declared.offered.empty() ||
         std::ranges::count(declared.missing, *viewpoint.only, &Absence::name) > 0;
}

Task<Result<SandboxFacts>> facts_for(ToolCall* call, const Viewpoint* viewpoint) {
  if (viewpoint->only) {
    CARREL_CO_TRY(SandboxFacts facts, co_await call->workspace->facts(call->who));
    const ToolSettings& settings = *facts.environment.tools;
    const auto matters = [&](const auto& each) {
      return is_of_interest(settings, *viewpoint, each.first);
    };
    if (std::ranges::none_of(settings.bundles, matters)) co_return facts;
  }
  co_return co_await call->workspace->facts(call->who, Conversations::Look::at_bundles);
}

}  // namespace

Task<Result<Catalogue>> survey(ToolCall* call, std::optional<std::string> only) {
  CARREL_CO_CHECK(call->workspace->parts().tokens.recheck(*call->who));
  const Viewpoint viewpoint{*call->who, call->workspace->door(),
                            call->workspace->attendant().answer != nullptr, std::move(only)};
  Stock stock;
  CARREL_CO_TRY(stock.facts, co_await facts_for(call, &viewpoint));
  const std::shared_ptr<const ToolSettings> settings = stock.facts.environment.tools;
  for (const DeclaredTool& tool : settings->tools) {
    if (tool.endpoint.headers.empty() || (viewpoint.only && tool.name != *viewpoint.only)) continue;
    const auto headers =
        expand_headers(tool.endpoint, call->workspace->parts().secrets, "tools.http." + tool.name);
    if (!headers) stock.unusable[tool.name] = headers.error().message;
  }
  const auto matters = [&](const ToolServer& server) {
    return is_of_interest(*settings, viewpoint, server.key);
  };
  std::vector<ToolServer> servers = servers_in(stock.facts);
  const bool asks_servers =
      std::ranges::any_of(servers, matters) && !is_settled(stock.facts, viewpoint);

  Result<std::shared_ptr<Sandbox>> sandbox;
  if (asks_servers && std::ranges::any_of(servers, [&](const ToolServer& each) {
        return each.in_sandbox() && matters(each);
      })) {
    sandbox = co_await call->sandbox();
    // What was mounted may be newer than what was resolved a moment ago.
    if (sandbox) stock.facts = call->workspace->with_sandbox(std::move(stock.facts), **sandbox);
    servers = servers_in(stock.facts);
  }
  if (asks_servers || (!viewpoint.only && call->workspace->has_servers())) {
    for (auto& upstream :
         call->workspace->servers(*call->who, stock.facts)->match(std::move(servers)))
      stock.servers.push_back({std::move(upstream)});
  }

  const Upstream::Wish wish{
      viewpoint.only || call->is_patient ? Upstream::Need::call : Upstream::Need::list,
      sandbox.value_or(nullptr), stock.facts.environment.lifetime.sleep_after};
  std::vector<Stock::Server*> asked;
  for (Stock::Server& each : stock.servers) {
    if (!matters(each.upstream->server())) continue;
    if (each.upstream->server().in_sandbox() && !wish.sandbox) {
      each.listing =
          fail(Code::tool_unavailable, concat("runs in the sandbox, which could not be had: ",
                                              sandbox ? "try again" : sandbox.error().message));
    } else {
      each.upstream->prepare(wish);
      asked.push_back(&each);
    }
  }
  for (Stock::Server* each : asked)
    each->listing = co_await each->upstream->listing(&wish, &call->state->cancellation);
  CARREL_CO_CHECK(call->state->cancellation.check());
  Catalogue catalogue = decide(std::move(stock), viewpoint);
  if (!viewpoint.only) call->workspace->remember_listing(*call->who, catalogue.facts());
  co_return catalogue;
}

}  // namespace carrel::tools
