#include "services/tools/imported_servers.h"

#include "lib/async/own_thread.h"
#include "lib/base/text.h"

namespace carrel::tools {
namespace {

// Empty if the server may be called.
std::string refusal_of(const ToolServer& server, const SandboxFacts& facts) {
  if (server.in_sandbox()) return "";
  const Address place = parse_web_url(server.endpoint.url).value_or(WebUrl());
  const Network& network = facts.environment.boundary.network;
  const std::optional<IpAddress> address = IpAddress::parse(place.host);
  if (allows(network.allow, place) && rules_for(network, place).empty() &&
      !is_shut(network, place, address) &&
      (!address || may_connect(network, place, *address, false)))
    return "";
  return concat("its host is not allowed; to allow it: ",
                facts.conversation ? allow_command(*facts.conversation, place.text())
                                   : "--allow " + place.text());
}

}  // namespace

Task<McpConfig> imported_servers(Loop* loop, const SandboxFacts* facts) {
  const ToolSettings& settings = *facts->environment.tools;
  std::vector<Result<McpConfig>> configs;
  configs.reserve(facts->environment.boundary.mcp_configs.size() + 1);
  for (const auto& [path, text] : facts->environment.boundary.mcp_configs)
    configs.push_back(parse_mcp_config(path, text));
  if (!settings.import_file.empty()) {
    const auto job = [&] { return read_mcp_config(settings.import_file); };
    configs.push_back(co_await on_own_thread(loop, job));
  }
  McpConfig all;
  for (Result<McpConfig>& config : configs) {
    if (!config) all.unusable["import"] = config.error().message;
    if (!config) continue;
    all.unusable.merge(config->unusable);
    for (ToolServer& server : config->servers) {
      if (std::ranges::count(all.servers, server.key, &ToolServer::key) > 0) continue;
      const std::string refusal = refusal_of(server, *facts);
      if (!refusal.empty()) all.unusable[server.key] = refusal;
      if (refusal.empty()) all.servers.push_back(std::move(server));
    }
  }
  const auto is_declared = [&](const std::string& key) {
    return settings.bundles.contains(key) ||
           std::ranges::count(settings.servers, key, &ToolServer::key) > 0;
  };
  std::erase_if(all.servers, [&](const ToolServer& each) { return is_declared(each.key); });
  std::erase_if(all.unusable, [&](const auto& each) { return is_declared(each.first); });
  co_return all;
}

}  // namespace carrel::tools
