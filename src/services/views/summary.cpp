#include "services/views/summary.h"

#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "model/conversation/description.h"
#include "model/environment/tool_defaults.h"

namespace carrel {
namespace {

Table boundary_rows(const Boundary& boundary, bool with_sources) {
  Table rows;
  for (const HostMount& mount : boundary.mounts) {
    rows.push_back(
        {mount.mode == MountMode::review ? "writes a copy of"
         : mount.is_writable()           ? "writes"
                                         : "reads",
         with_sources ? concat(mount.target, " (", plain_path(mount.source), ")") : mount.target});
    for (const Guard& guard : mount.guards) {
      if (guard.hides || mount.is_writable())
        rows.push_back({guard.hides ? "  hidden" : "  protected", guard.path});
    }
  }
  if (boundary.mounts.empty()) rows.push_back({"reads, writes", "only its own files"});
  const Network& network = boundary.network;
  const bool is_open = network.keeping == Network::Enforcement::open;
  if (is_open) rows.push_back({"reaches", "whatever its machine can"});
  for (const HostRule& rule : is_open ? std::span<const HostRule>() : network.allow) {
    if (rule.is_partial) continue;
    const auto mapped = network.hosts.find(rule.host);
    rows.push_back(
        {"reaches",
         concat(rule.text(), rule.port == 0 ? ", ports 80 and 443" : "",
                with_sources && mapped != network.hosts.end() ? ", at " + mapped->second : "")});
  }
  for (const RequestRule& rule : network.rules)
    rows.push_back({rule.preset.empty() ? "sends" : rule.preset,
                    concat(rule.host.text(), ": only ", rule.requests.text())});
  for (const Mirror& each : with_sources ? network.mirrors : std::vector<Mirror>())
    rows.push_back({each.preset, concat("your own registry, ", each.url,
                                        each.role.starts_with('@') ? ", for " + each.role : "")});
  for (const KnownHost& each : network.known_hosts)
    rows.push_back({"@ssh-agent", concat("signs in to ", each.name, " (", each.type, ")")});
  if (network.allow.empty() && !is_open)
    rows.push_back({"reaches", "nothing but its own loopback"});
  for (const Injection& each : network.inject)
    rows.push_back(
        {"injects",
         concat(each.header, " for ", each.host.text(),
                each.requests.is_everything() ? "" : ": only " + each.requests.text(),
                each.preset.empty() ? "" : concat(", with your own login (", each.preset, ")"))});
  for (const HostRule& rule : boundary.quiet.hosts) rows.push_back({"quiet", rule.text()});
  for (const std::string& glob : boundary.quiet.paths) rows.push_back({"quiet", glob});
  if (boundary.quiet.has_defaults)
    rows.push_back({"quiet by default", join(built_in_quiet(), ", ")});
  return rows;
}

Table tool_rows(const EnvironmentView& view, bool with_places) {
  const ToolSettings& settings = *view.environment->tools;
  Table rows;
  for (const BundleState& each : view.bundles->all())
    rows.push_back(
        {"bundle", concat(each.folder(), ": ", each.reference.text(), " (",
                          each.content ? short_digest(each.content->digest) : "missing", ")")});
  for (const ToolServer& server : settings.servers) {
    const std::string_view place = server.in_sandbox() ? "in the sandbox"
                                   : server.on_host    ? "on the host, outside the boundary"
                                                       : "over HTTP";
    rows.push_back(
        {"MCP server",
         concat(server.key, ", ", place,
                with_places ? concat(": ", server.endpoint.url, join(server.command, " ")) : "")});
  }
  for (const DeclaredTool& tool : settings.tools)
    rows.push_back(
        {tool.kind == DeclaredTool::Kind::http ? "HTTP tool" : "client tool",
         concat(tool.name,
                with_places && !tool.endpoint.url.empty() ? ": " + tool.endpoint.url : "")});
  if (!rows.empty())
    rows.push_back({"grants", settings.grants.empty() ? "none" : join(settings.grants, ", ")});
  if (!settings.ask.empty()) rows.push_back({"asks before", join(settings.ask, ", ")});
  return rows;
}

Table provider_rows(const Environment& environment, bool with_places) {
  const std::optional<ProviderSettings> remote = environment.remote();
  if (!remote) return {};
  const Abilities abilities = abilities_of(remote->kind).value_or(Abilities());
  return {{"runs on", concat(with_places ? remote->place() : "another machine", ", through ",
                             remote->kind, "; it was not contacted")},
          {"  has", join(ability_names(abilities, true), "; ")},
          {"  lacks", join(ability_names(abilities, false), "; ")}};
}

Table agent_rows(const AgentSettings& agent, bool with_places) {
  Table rows;
  if (!agent.harness.empty())
    rows.push_back({"harness", agent.command.empty() ? agent.harness : join(agent.command, " ")});
  if (const auto& model = agent.model) {
    rows.push_back(
        {"model", concat(model->name.empty() ? "the harness's default" : model->name,
                         model->api ? concat(", API ", api_info_of(*model->api).name) : "",
                         with_places && !model->url.empty() ? ", at " + model->url : "",
                         model->key           ? ""
                         : model->url.empty() ? ", with the caller's key"
                                              : ", with no key, so every turn is refused")});
    for (const auto& [name, value] : model->headers) rows.push_back({"  header", name});
  }
  if (agent.model && agent.model->server_tools)
    rows.push_back({"  server tools", "allowed, so the vendor can reach the web for the model"});
  if (!agent.check.command.empty())
    rows.push_back(
        {"check",
         concat(agent.check.command,
                agent.check.retries == 0 ? "" : concat(" (", agent.check.retries, " retries)"))});
  if (!rows.empty())
    rows.push_back(
        {"budget",
         concat(format_duration(agent.budget.time),
                agent.budget.tokens == 0 ? "" : concat(" and ", agent.budget.tokens, " tokens"),
                " a turn")});
  return rows;
}

}  // namespace

Table environment_summary(const EnvironmentView& view, bool with_places) {
  const Environment& environment = *view.environment;
  SandboxFacts facts{
      .conversation = "", .environment = environment, .image = view.image, .bundles = view.bundles};
  std::vector<std::string> names;
  for (const auto& [name, value] : environment.variables) names.push_back(name);
  Table rows{
      {"name", environment.name},
      {"image", environment.image == kHostImage
                    ? environment.image
                    : concat(environment.image, " (", short_digest(view.image->digest), ")")},
      {"provider", environment.provider},
      {"variables", names.empty() ? "-" : join(names, ", ")},
      {"sleep_after", format_duration(environment.lifetime.sleep_after)},
      {"reset_after",
       environment.lifetime.resets() ? format_duration(environment.lifetime.reset_after) : "never"},
      {"shell tools", environment.shell_tools ? "offered" : "withheld"}};
  std::ranges::move(provider_rows(environment, with_places), std::back_inserter(rows));
  Boundary boundary = environment.boundary;
  if (view.own_network) boundary.network = *view.own_network;
  std::ranges::move(boundary_rows(boundary, with_places), std::back_inserter(rows));
  std::ranges::move(tool_rows(view, with_places), std::back_inserter(rows));
  std::ranges::move(agent_rows(environment.agent, with_places), std::back_inserter(rows));
  facts.environment.limits = view.limits;
  rows.push_back({"boundary", describe_boundary(facts)});
  return rows;
}

}  // namespace carrel
