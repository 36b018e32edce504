#include <algorithm>

#include <set>
#include "frontends/cli/report.h"
#include "frontends/e2b/key_spelling.h"
#include "frontends/e2b/local_tls.h"
#include "frontends/http/console_files.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "model/config/daemon_settings.h"
#include "services/conversations/doctor.h"
#include "services/views/summary.h"
#include "services/views/views.h"

namespace carrel::frontends {
namespace {

Result<std::string> url_for_client(const std::string& given, wire::Finish& finish) {
  CARREL_TRY(ServerUrl server, parse_server_url(given));
  if (server.host == "0.0.0.0" || server.host == "::") {
    server.host = "localhost";
    finish.remarks.emplace_back("on another machine, put this one's name in place of localhost");
  }
  return concat(server.tls ? "https://" : "http://", server.text(), server.prefix);
}

// A tenant's session must see all of its conversations, and need not use any other environment.
Task<Result<std::vector<std::string>>> environments_used_by(const Caller* caller,
                                                            std::string tenant) {
  Authority who = *caller->who;
  CARREL_CO_CHECK(enter_tenant(who, tenant));
  const Conversations::Listing everything;
  CARREL_CO_TRY(const auto views, co_await caller->conversations().list(&who, everything));
  std::set<std::string> names{std::string(kDefaultEnvironment)};
  for (const ConversationView& view : views) names.insert(view.stored.environment);
  co_return std::vector<std::string>(names.begin(), names.end());
}

wire::Finish with_warnings(const EnvironmentView& view) {
  wire::Finish finish;
  for (const std::string& warning : view.warnings) finish.remarks.push_back("warning: " + warning);
  return finish;
}

Reply report_check(const Caller* caller, const EnvironmentView& view) {
  return report(caller, environment_json(view), environment_summary(view, caller->who->scope.admin),
                with_warnings(view));
}

Reply report_applied(const Caller* caller, const EnvironmentView& view) {
  return report(caller, environment_json(view), one_word(view.revision.name), with_warnings(view));
}

Reply report_findings(const Caller* caller, const std::vector<Finding>& findings) {
  Table table;
  for (const Finding& finding : findings) {
    table.push_back({std::string(verdict_name(finding.verdict)), finding.name});
    if (!finding.detail.empty()) table.push_back({"", "  " + finding.detail});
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

Reply serve(Caller* caller, wire::CreateTokenCall call) {
  CARREL_CO_TRY(const NewToken made, co_await caller->services->tokens.create(
                                         caller->who, call.scope, call.expires_in_ms, call.label));
  json::object shown = token_json(made.stored);
  shown["token"] = made.secret;
  wire::Finish finish;
  for (const std::string& grant : call.scope.grants) {
    if (is_builtin_tool(grant))
      finish.remarks.push_back(
          concat("warning: the grant ", quote(grant),
                 " does nothing: `shell` covers the built-in tools that need one"));
  }
  Reply reply = report(caller, shown, one_word(made.secret), finish);
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::E2bVariablesCall call) {
  const std::string& given = call.url.empty() ? caller->services->url : call.url;
  if (given.empty()) co_return not_listening();
  wire::Finish finish;
  CARREL_CO_TRY(const std::string url, url_for_client(given, finish));
  const Authority holder{call.token.scope};
  CARREL_CO_CHECK(require_shell(holder));
  std::vector<NamedText> trust;
  if (caller->is_local && e2b::offers_local_tls(*caller->services)) {
    CARREL_CO_TRY(trust, co_await e2b::trust_variables(caller->services, call.trust));
  }
  CARREL_CO_TRY(const NewToken made,
                co_await caller->services->tokens.create(
                    caller->who, call.token.scope, call.token.expires_in_ms, call.token.label));

  json::object variables;
  variables["E2B_API_URL"] = url;
  variables["E2B_SANDBOX_URL"] = url;
  variables["E2B_API_KEY"] = e2b::as_api_key(made.secret);
  for (const auto& [name, file] : trust) variables[name] = file;
  Table lines;
  for (const auto& [name, value] : variables)
    lines.emplace_back(
        1, concat("export ", std::string_view(name), "=", shell_word(value.as_string())));
  Reply reply = report(caller, variables, lines, finish);
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::ConsoleCall call) {
  CARREL_CO_CHECK(http::console_folder());
  if (!call.scope.admin && call.scope.tenant != kDefaultTenant && caller->who->scope.admin) {
    CARREL_CO_TRY(call.scope.environments,
                  co_await environments_used_by(caller, call.scope.tenant));
  }
  CARREL_CO_TRY(const NewToken code,
                co_await caller->services->tokens.invite(caller->who, call.scope));
  CARREL_CO_TRY(const std::string given,
                call.url.empty() ? caller->services->find_port() : call.url);
  wire::Finish finish;
  CARREL_CO_TRY(const std::string server, url_for_client(given, finish));
  const std::string url = concat(server, "/console/#code=", code.secret);
  json::object shown;
  shown["url"] = url;
  shown["expires"] = format_time(code.stored.expires_ms);
  Reply reply = report(caller, shown, one_word(url), finish);
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::StatusCall /*call*/) {
  const Scope& scope = caller->who->scope;
  json::object status{{"running", true},
                      {"pid", ::getpid()},
                      {"node", caller->services->membership.self().name},
                      {"version", kVersion},
                      {"home", to_utf8(caller->services->home)},
                      {"sandboxes", caller->services->live.count(scope.admin ? "" : scope.tenant)},
                      {"pool", caller->services->runtime.pooled()},
                      {"tenant", scope.tenant}};
  if (!scope.admin) status["pid"] = status["home"] = status["pool"] = nullptr;
  return report(caller, status, table_of(status));
}

Reply serve(Caller* caller, wire::DoctorCall /*call*/) {
  CARREL_CO_CHECK(require_admin(*caller->who, "examine the server's machine"));
  const std::vector<Finding> findings =
      co_await run_doctor(&caller->services->runtime, &caller->conversations());
  co_return co_await report_findings(caller, findings);
}

Reply serve(Caller* caller, wire::BackupCall /*call*/) {
  if (caller->services->membership.is_shared())
    co_return fail(Code::invalid_request, "a cluster's state is in its database and its bucket",
                   "back those up, with pg_dump and the bucket's versioning");
  if (!caller->attached)
    co_return fail(Code::invalid_request, "a backup is made on the server's own machine");
  const auto file = std::make_shared<Fd>(std::move(caller->attached));
  CARREL_CO_TRY(std::vector<std::string> remarks,
                co_await caller->services->conversation_services.backups.write(
                    caller->who, file, caller->cancellation.get()));
  co_return wire::Finish{.remarks = std::move(remarks)};
}

Reply serve(Caller* caller, wire::StopCall call) {
  CARREL_CO_CHECK(require_admin(*caller->who, "stop the server"));
  if (call.is_trial) {
    const size_t turns = caller->services->turns.count_running();
    const size_t lasting = turns + caller->services->jobs.count_awake();
    // A turn or a job can be a call too, so the two counts cannot be added.
    const size_t count =
        std::max(lasting, caller->services->conversation_services.budgets.count_calls());
    if (count == 0) co_return wire::Finish();
    const std::string_view one = turns == 1     ? "a turn"
                                 : lasting == 1 ? "an agent, a shell or a job"
                                                : "a command";
    co_return fail(Code::conflict,
                   count == 1 ? concat(one, " is running")
                              : concat(count, " turns, commands or jobs are running"),
                   "nothing was stopped; wait, or end that work with `carrel stop --force`");
  }
  json::object stopped;
  stopped["stopped"] = true;
  Reply reply = report(caller, stopped);
  const Result<wire::Finish> finish = co_await std::move(reply);
  caller->client->answer(finish);
  caller->services->stop();
  co_return finish;
}

}  // namespace carrel::frontends
