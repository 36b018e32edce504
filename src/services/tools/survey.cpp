#include "services/tools/survey.h"

#include <algorithm>

#include "lib/base/text.h"
#include "services/cells/cells.h"
#include "services/tools/imported_servers.h"

namespace carrel::tools {
namespace {

std::vector<ToolServer> servers_in(const SandboxFacts& facts, const McpConfig& imported) {
  std::vector<ToolServer> servers = facts.environment.tools->servers;
  servers.insert(servers.end(), imported.servers.begin(), imported.servers.end());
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

// Whether the declared tools already settle the one requested name. They take precedence, so no
// server needs to be asked.
bool is_settled(const SandboxFacts& facts, const ToolCaller& caller) {
  if (!caller.only) return false;
  const Catalogue declared = decide({facts}, caller);
  return !declared.offered.empty() ||
         std::ranges::count(declared.missing, *caller.only, &MissingTool::name) > 0;
}

Task<Result<SandboxFacts>> facts_for(ToolCall* call, const ToolCaller* caller) {
  if (caller->only) {
    CARREL_CO_TRY(SandboxFacts facts, co_await call->tool_session->facts(call->who));
    const ToolSettings& settings = *facts.environment.tools;
    const auto matters = [&](const auto& each) {
      return is_of_interest(settings, *caller, each.first);
    };
    if (std::ranges::none_of(settings.bundles, matters)) co_return facts;
  }
  co_return co_await call->tool_session->facts(call->who, Conversations::Look::at_bundles);
}

}  // namespace

Task<Result<ToolServer>> find_server_at_url(ToolSession* tool_session, const Authority* who,
                                            std::string key) {
  CARREL_CO_TRY(const SandboxFacts facts, co_await tool_session->facts(who));
  const McpConfig imported = co_await imported_servers(&tool_session->parts().loop, &facts);
  if (imported.unusable.contains(key))
    co_return fail(Code::tool_unavailable, concat("the server ", quote(key),
                                                  " cannot be used: ", imported.unusable.at(key)));
  std::vector<std::string> keys;
  for (const ToolServer& each : servers_in(facts, imported)) {
    if (each.endpoint.url.empty()) continue;
    if (each.key == key) co_return each;
    keys.push_back(each.key);
  }
  co_return fail(
      Code::not_found, concat("there is no server ", quote(key), " at a URL"),
      keys.empty()
          ? "name its environment with -e, its conversation with -c, or its file with --mcp-config"
          : "there is " + join(keys, ", "));
}

Task<Result<Catalogue>> survey(ToolCall* call, std::optional<std::string> only) {
  CARREL_CO_CHECK(call->tool_session->parts().tokens.recheck(*call->who));
  const ToolCaller caller{*call->who, call->tool_session->frontend(),
                          call->tool_session->turn_hooks().answer != nullptr, std::move(only)};
  ToolSources sources;
  CARREL_CO_TRY(sources.facts, co_await facts_for(call, &caller));
  const std::shared_ptr<const ToolSettings> settings = sources.facts.environment.tools;
  if (caller.only.value_or(std::string(kCodeTool)) == kCodeTool)
    sources.kernel = call->tool_session->parts().cells.check_available(*sources.facts.image);
  for (const DeclaredTool& tool : settings->tools) {
    if (tool.endpoint.headers.empty() || (caller.only && tool.name != *caller.only)) continue;
    const auto headers = expand_headers(tool.endpoint, call->tool_session->parts().secrets,
                                        "tools.http." + tool.name);
    if (!headers) sources.unusable[tool.name] = headers.error().message;
  }
  const auto matters = [&](const ToolServer& server) {
    return is_of_interest(*settings, caller, server.key);
  };
  McpConfig imported;
  if (!caller.only || !is_builtin_tool(*caller.only))
    imported = co_await imported_servers(&call->tool_session->parts().loop, &sources.facts);
  sources.unusable_servers = imported.unusable;
  std::vector<ToolServer> servers = servers_in(sources.facts, imported);
  const bool asks_servers =
      std::ranges::any_of(servers, matters) && !is_settled(sources.facts, caller);

  Result<std::shared_ptr<SandboxHandle>> sandbox;
  if (asks_servers && std::ranges::any_of(servers, [&](const ToolServer& each) {
        return each.in_sandbox() && matters(each);
      })) {
    sandbox = co_await call->sandbox();
    // The sandbox may have mounted newer bundles than those resolved a moment ago.
    if (sandbox)
      sources.facts = call->tool_session->with_sandbox(std::move(sources.facts), **sandbox);
    servers = servers_in(sources.facts, imported);
  }
  if (asks_servers || (!caller.only && call->tool_session->list_watch().has_servers())) {
    for (auto& upstream :
         call->tool_session->servers(*call->who, sources.facts)->match(std::move(servers)))
      sources.servers.push_back({std::move(upstream)});
  }

  const Upstream::ServerRequest request{
      caller.only || call->is_patient ? Upstream::Need::call : Upstream::Need::list,
      sandbox.value_or(nullptr), sources.facts.environment.lifetime.sleep_after};
  std::vector<ToolSources::Server*> asked;
  for (ToolSources::Server& each : sources.servers) {
    if (!matters(each.upstream->server())) continue;
    if (each.upstream->server().in_sandbox() && !request.sandbox) {
      each.listing =
          fail(Code::tool_unavailable, concat("runs in the sandbox, which could not be had: ",
                                              sandbox ? "try again" : sandbox.error().message));
    } else {
      each.upstream->prepare(request);
      asked.push_back(&each);
    }
  }
  for (ToolSources::Server* each : asked)
    each->listing = co_await each->upstream->listing(&request, &call->state->cancellation);
  CARREL_CO_CHECK(call->state->cancellation.check());
  Catalogue catalogue = decide(std::move(sources), caller);
  if (!caller.only)
    call->tool_session->list_watch().remember_listing(call->tool_session->key(*call->who),
                                                      catalogue.facts());
  co_return catalogue;
}

}  // namespace carrel::tools
