#include <algorithm>

#include "api/cli/report.h"
#include "base/text.h"
#include "base/version.h"
#include "conversations/doctor.h"
#include "core/daemon_settings.h"
#include "core/quantity.h"
#include "shapes/shapes.h"

namespace carrel::api {
namespace {

Table boundary_rows(const Boundary& boundary, bool with_sources) {
  Table rows;
  for (const HostMount& mount : boundary.mounts) {
    rows.push_back(
        {mount.writable ? "writes" : "reads",
         with_sources ? concat(mount.target, " (", plain_path(mount.source), ")") : mount.target});
    for (const Guard& guard : mount.guards) {
      if (guard.hides || mount.writable)
        rows.push_back({guard.hides ? "  hidden" : "  protected", guard.path});
    }
  }
  if (boundary.mounts.empty()) rows.push_back({"reads, writes", "only its own files"});
  const Network& network = boundary.network;
  for (const HostRule& rule : network.allow) {
    const auto mapped = network.hosts.find(rule.host);
    rows.push_back(
        {"reaches",
         concat(rule.text(), rule.port == 0 ? ", ports 80 and 443" : "",
                with_sources && mapped != network.hosts.end() ? ", at " + mapped->second : "")});
  }
  if (network.allow.empty()) rows.push_back({"reaches", "nothing but its own loopback"});
  for (const Injection& each : network.inject)
    rows.push_back({"injects", concat(each.header, " for ", each.host.text())});
  for (const HostRule& rule : boundary.quiet.hosts) rows.push_back({"quiet", rule.text()});
  for (const std::string& glob : boundary.quiet.paths) rows.push_back({"quiet", glob});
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
  return {{"runs on", concat(with_places ? remote->host : "another machine", ", through ",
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
                         model->api ? concat(", API ", customs_of(*model->api).name) : "",
                         with_places && !model->url.empty() ? ", at " + model->url : "",
                         model->key ? "" : ", with the caller's key")});
  }
  if (!rows.empty())
    rows.push_back(
        {"budget",
         concat(format_duration(agent.budget.time),
                agent.budget.tokens == 0 ? "" : concat(" and ", agent.budget.tokens, " tokens"),
                " a turn")});
  return rows;
}

wire::Finish with_warnings(const EnvironmentView& view) {
  wire::Finish finish;
  for (const std::string& warning : view.warnings) finish.remarks.push_back("warning: " + warning);
  return finish;
}

Reply report_check(const Caller* caller, const EnvironmentView& view) {
  const Environment& environment = *view.environment;
  const SandboxFacts facts{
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
      {"reset_after", format_duration(environment.lifetime.reset_after)},
      {"shell tools", environment.shell_tools ? "offered" : "withheld"}};
  std::ranges::move(provider_rows(environment, caller->who->scope.admin), std::back_inserter(rows));
  std::ranges::move(boundary_rows(environment.boundary, caller->who->scope.admin),
                    std::back_inserter(rows));
  std::ranges::move(tool_rows(view, caller->who->scope.admin), std::back_inserter(rows));
  std::ranges::move(agent_rows(environment.agent, caller->who->scope.admin),
                    std::back_inserter(rows));
  rows.push_back({"boundary", describe_boundary(facts)});
  return report(caller, environment_json(view), rows, with_warnings(view));
}

Reply report_applied(const Caller* caller, const EnvironmentView& view) {
  return report(caller, environment_json(view), Table(1, std::vector(1, view.revision.name)),
                with_warnings(view));
}

Reply report_environments(const Caller* caller, const std::vector<EnvironmentView>& views) {
  const json::array list = each_json(views, environment_json);
  return report(caller, list,
                columns_of(list, {"name", "revision", "image", "updated", "problem"}));
}

Reply report_tokens(const Caller* caller, std::vector<Token> tokens) {
  std::ranges::stable_sort(tokens, {}, &Token::created_ms);
  const json::array list = each_json(tokens, token_json);
  return report(caller, list,
                columns_of(list, {"id", "state", "tenant", "admin", "environments", "conversation",
                                  "grants", "expires"}));
}

Reply report_findings(const Caller* caller, const std::vector<Finding>& findings) {
  Table table;
  for (const Finding& finding : findings) {
    table.push_back({std::string(verdict_name(finding.verdict)), finding.name});
    if (finding.verdict == Finding::Verdict::ok) continue;
    table.push_back({"", "  " + finding.detail});
    if (!finding.fix.empty()) table.push_back({"", "  fix: " + finding.fix});
  }
  const bool failed = std::ranges::count(findings, Finding::Verdict::failed, &Finding::verdict) > 0;
  return report(caller, each_json(findings, finding_json), table, {.status = uint8_t{failed}});
}

}  // namespace

Reply serve(Caller* caller, wire::ApplyEnvironmentCall call) {
  Environments& environments = caller->services->environments;
  const auto* file = std::get_if<EnvironmentFile>(&call.environment);
  if (file == nullptr) {
    const auto* named = std::get_if<std::string>(&call.environment);
    const std::string name = named != nullptr ? *named : std::string(kDefaultEnvironment);
    CARREL_CO_TRY(EnvironmentView stored, co_await environments.find(caller->who, name));
    if (stored.problem) co_return std::unexpected(*stored.problem);
    CARREL_CO_CHECK(co_await environments.examine_bundles(&stored));
    co_return co_await report_check(caller, stored);
  }
  if (call.only_check) {
    CARREL_CO_TRY(const EnvironmentView checked,
                  co_await environments.check(caller->who, *file, call.name));
    co_return co_await report_check(caller, checked);
  }
  CARREL_CO_TRY(const EnvironmentView view,
                co_await environments.apply(caller->who, *file, call.name));
  co_return co_await report_applied(caller, view);
}

Reply serve(Caller* caller, wire::ListEnvironmentsCall /*call*/) {
  CARREL_CO_TRY(const auto views, co_await caller->services->environments.list(caller->who));
  co_return co_await report_environments(caller, views);
}

Reply serve(Caller* caller, wire::RemoveEnvironmentCall call) {
  CARREL_CO_CHECK(co_await caller->services->environments.remove(caller->who, call.name));
  Reply reply = report_removed(caller, {call.name});
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::CreateTokenCall call) {
  CARREL_CO_TRY(const NewToken made, co_await caller->services->tokens.create(
                                         caller->who, call.scope, call.expires_in_ms));
  json::object shown = token_json(made.stored);
  shown["token"] = made.secret;
  wire::Finish finish;
  for (const std::string& grant : call.scope.grants) {
    if (is_builtin_tool(grant))
      finish.remarks.push_back(
          concat("warning: the grant ", quote(grant),
                 " does nothing: `shell` covers the built-in tools that need one"));
  }
  Reply reply = report(caller, shown, Table(1, std::vector(1, made.secret)), finish);
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::E2bVariablesCall call) {
  const std::string& given = call.url.empty() ? caller->services->url : call.url;
  if (given.empty()) co_return not_listening();
  CARREL_CO_TRY(ServerUrl server, parse_server_url(given));
  wire::Finish finish;
  if (server.host == "0.0.0.0" || server.host == "::") {
    server.host = "localhost";
    finish.remarks.emplace_back("on another machine, put this one's name in place of localhost");
  }
  const Authority holder{call.token.scope};
  CARREL_CO_CHECK(require_shell(holder));
  CARREL_CO_TRY(const NewToken made, co_await caller->services->tokens.create(
                                         caller->who, call.token.scope, call.token.expires_in_ms));
  const std::string url = concat(server.tls ? "https://" : "http://", server.text(), server.prefix);
  json::object variables;
  variables["E2B_API_URL"] = url;
  variables["E2B_SANDBOX_URL"] = url;
  variables["E2B_API_KEY"] = e2b_spelling(made.secret);
  Table lines;
  for (const auto& [name, value] : variables)
    lines.emplace_back(
        1, concat("export ", std::string_view(name), "=", shell_word(value.as_string())));
  Reply reply = report(caller, variables, lines, finish);
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::ListTokensCall /*call*/) {
  CARREL_CO_TRY(const auto tokens, caller->services->tokens.list(*caller->who));
  co_return co_await report_tokens(caller, tokens);
}

Reply serve(Caller* caller, wire::RevokeTokenCall call) {
  CARREL_CO_TRY(const Token token, co_await caller->services->tokens.revoke(caller->who, call.id));
  Reply reply = report(caller, token_json(token));
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::StatusCall /*call*/) {
  const Scope& scope = caller->who->scope;
  json::object status{{"running", true},
                      {"pid", ::getpid()},
                      {"node", to_utf8(host_name())},
                      {"version", kVersion},
                      {"home", to_utf8(caller->services->home)},
                      {"sandboxes", caller->conversations().live(scope.admin ? "" : scope.tenant)},
                      {"pool", caller->conversations().provider().pooled()},
                      {"tenant", scope.tenant}};
  if (!scope.admin) status["pid"] = status["home"] = status["pool"] = nullptr;
  return report(caller, status, table_of(status));
}

Reply serve(Caller* caller, wire::DoctorCall /*call*/) {
  CARREL_CO_CHECK(require_admin(*caller->who, "examine the server's machine"));
  const std::vector<Finding> findings = co_await run_doctor(&caller->conversations());
  co_return co_await report_findings(caller, findings);
}

Reply serve(Caller* caller, wire::StopCall /*call*/) {
  CARREL_CO_CHECK(require_admin(*caller->who, "stop the server"));
  json::object stopped;
  stopped["stopped"] = true;
  Reply reply = report(caller, stopped);
  const Result<wire::Finish> finish = co_await std::move(reply);
  caller->client->answer(finish);
  caller->services->stop();
  co_return finish;
}

}  // namespace carrel::api
