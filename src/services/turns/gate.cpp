#include "services/turns/gate.h"

#include <algorithm>

#include "lib/address/address.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "services/turns/harness/harnesses.h"
#include "services/turns/model/model_api.h"

namespace carrel::turns {
namespace {

Result<Budget> budget_for(const GateFacts& facts) {
  const Budget& allowed = facts.environment.agent.budget;
  Budget budget = allowed;
  if (facts.request.timeout_ms != 0)
    budget.time = std::chrono::milliseconds(facts.request.timeout_ms);
  if (facts.request.max_tokens != 0) budget.tokens = facts.request.max_tokens;
  if (facts.is_admin ||
      (budget.time <= allowed.time && (allowed.tokens == 0 || budget.tokens <= allowed.tokens)))
    return budget;
  return fail(Code::forbidden, "only an admin may raise the environment's budget",
              concat("it is ", format_duration(allowed.time),
                     allowed.tokens == 0 ? "" : concat(" and ", allowed.tokens, " tokens")));
}

Result<> choose_harness(const GateFacts& facts, Plan& plan) {
  const AgentSettings& agent = facts.environment.agent;
  plan.harness = facts.request.harness.empty() ? agent.harness : facts.request.harness;
  if (plan.harness.empty() && facts.last_harness != kCommandHarness)
    plan.harness = facts.last_harness;
  if (plan.harness.empty())
    return fail(Code::unknown_harness, "no harness is named",
                concat("give --harness, or [harness] name in the environment: ",
                       join(kHarnessNames, ", ")));
  if (plan.harness == kCommandHarness && !agent.command.empty()) {
    plan.command = agent.command;
    return {};
  }
  CARREL_CHECK(check_harness_name(plan.harness));
  plan.profile = find_profile(plan.harness);
  return {};
}

std::string callers(const GateFacts& facts, const char* variable) {
  const auto found = facts.request.caller_variables.find(variable);
  return found != facts.request.caller_variables.end() ? std::string(trim(found->second)) : "";
}

std::string callers_token(const GateFacts& facts, ModelApi api) {
  return api == ModelApi::anthropic ? callers(facts, kBearerVariable) : "";
}

// Whoever answers a client tool must not be able to replace the test that the turn began with.
Result<Check> check_of_resumed(const GateFacts& facts) {
  const std::optional<std::string>& given = facts.request.check;
  Check check{text_at(facts.opening, "check")};
  if (!check.command.empty())
    check.retries = facts.opening->at("check_retries").to_number<uint64_t>();
  if (facts.opening->contains("check_masked")) {
    const std::string& declared = facts.environment.agent.check.command;
    check.command = facts.waiting                       ? facts.waiting->check.command
                    : masked(declared) == check.command ? declared
                                                        : given.value_or("");
    if (check.command.empty())
      return fail(Code::invalid_request, "the turn's check holds a secret, and so was not stored",
                  "give the same `check` again with this request");
  }
  if (given.value_or(check.command) == check.command) return check;
  return fail(Code::invalid_request, "a resumed turn keeps the check that it began with",
              "leave the check out, or cancel the turn and begin another");
}

Result<std::vector<std::string>> variables_of_resumed(const GateFacts& facts) {
  if (facts.waiting) return facts.waiting->variables;
  std::vector<std::string> lacking = texts_at(facts.opening, "env");
  const std::vector<std::string> given = variable_names(facts.request.target.variables);
  std::erase_if(lacking,
                [&](const std::string& name) { return std::ranges::count(given, name) > 0; });
  if (lacking.empty()) return facts.request.target.variables;
  return fail(
      Code::invalid_request,
      concat("the turn began with variables whose values are not stored: ", join(lacking, ", ")),
      "give them again with this request, in `env` or with --env");
}

Result<> choose_check_and_place(const GateFacts& facts, Plan& plan) {
  const TurnRequest& request = facts.request;
  plan.directory = facts.directory;
  plan.variables = request.target.variables;
  if (facts.opening != nullptr) {
    plan.directory =
        facts.opening->contains("cwd") ? text_at(facts.opening, "cwd") : std::string(kWorkspace);
    CARREL_TRY(plan.check, check_of_resumed(facts));
    CARREL_TRY(plan.variables, variables_of_resumed(facts));
    return {};
  }
  const Check& declared = facts.environment.agent.check;
  plan.check = {request.check.value_or(declared.command),
                request.check_retries.value_or(declared.retries)};
  if (request.check_retries.value_or(0) == 0 || !plan.check.command.empty()) return {};
  return fail(Code::invalid_request, "there are retries for a check, and no check",
              "add --check COMMAND, `check` in the request, or [turn] check");
}

Result<std::optional<ModelApi>> choose_api(const GateFacts& facts, const Plan& plan) {
  const std::optional<ModelSettings>& model = facts.environment.agent.model;
  if (plan.profile == nullptr) {
    if (model ? model->api.has_value() : facts.request.model.empty())
      return model ? model->api : std::nullopt;
    return fail(Code::invalid_environment,
                "a command harness has a model only if model.api names its API",
                R"(add api = "anthropic", "openai" or "gemini" to [model])");
  }
  const std::vector<ModelApi>& spoken = plan.profile->apis;
  if (!model || !model->api) {
    const auto keyed = std::ranges::find_if(spoken, [&](ModelApi api) {
      return !callers(facts, api_info_of(api).key_variable).empty() ||
             !callers_token(facts, api).empty();
    });
    return keyed != spoken.end() ? *keyed : spoken.front();
  }
  if (std::ranges::count(spoken, *model->api) > 0) return model->api;
  std::vector<std::string_view> able;
  for (const Profile& each : profiles()) {
    if (std::ranges::count(each.apis, *model->api) > 0) able.push_back(each.name);
  }
  return fail(Code::invalid_environment,
              concat(plan.profile->title, " cannot speak the model API ",
                     quote(api_info_of(*model->api).name)),
              concat("set model.api to ", quote(api_info_of(spoken.front()).name),
                     ", or use a harness that can: ", join(able, ", ")));
}

Result<> check_delivery(const GateFacts& facts, const Plan& plan, bool has_model) {
  const Abilities& abilities = *facts.abilities;
  const std::string_view uncarried =
      !abilities.tools                                      ? "tools"
      : has_model && !abilities.model_requests              ? "requests to the model"
      : plan.profile != nullptr && !abilities.harness_files ? "a harness's files"
                                                            : "";
  if (!uncarried.empty())
    return fail(Code::tool_undeliverable,
                concat("the provider ", quote(facts.environment.provider),
                       " has no proven way to carry ", uncarried),
                "use another provider");
  for (const tools::MissingTool& each : facts.missing) {
    if (each.code != Code::tool_undeliverable || each.is_optional) continue;
    return fail(
        Code::tool_undeliverable,
        concat("the client tool ", quote(each.name),
               " cannot be delivered: a turn pauses for it, and this one could not be resumed"),
        "use `carrel activate` or the HTTP API, with a conversation; or list the tool in "
        "tools.optional");
  }
  return {};
}

Result<> check_room(const Boundary& boundary) {
  for (const HostMount& mount : boundary.mounts) {
    for (const std::string_view folder : {kHarnessState, kHarnessPrograms, kShimProgram}) {
      if (!is_within(folder, mount.target) && !is_within(mount.target, folder)) continue;
      return fail(Code::invalid_environment,
                  concat("the mount at ", quote(mount.target), " overlaps ", folder,
                         ", which a turn needs for its harness"),
                  "mount it somewhere else");
    }
  }
  return {};
}

// The caller's key goes only where the caller's own shell would send it, never to a URL from an
// environment file.
Result<> take_callers_key(const GateFacts& facts, const Plan& plan, bool is_bearer,
                          ModelAccess& access) {
  const ModelApiInfo& api_info = api_info_of(access.api);
  const auto take = [&](const char* variable, const std::string& key, bool as_bearer) -> Result<> {
    if (has_control_character(key))
      return fail(Code::invalid_request, concat(variable, " has a control character"),
                  "set it to the key alone");
    if (key.empty()) return {};
    access.callers_headers.insert(key_header(access.api, key, as_bearer));
    access.plain_keys.push_back(key);
    return {};
  };
  CARREL_CHECK(take(kBearerVariable, callers_token(facts, access.api), true));
  CARREL_CHECK(take(api_info.key_variable, callers(facts, api_info.key_variable), is_bearer));
  if (access.plain_keys.empty() && facts.subscription) {
    access.is_subscription = true;
    access.callers_headers = facts.subscription->headers;
    CARREL_CHECK(take("the subscription's token", facts.subscription->token, true));
    if (!facts.subscription->url.empty()) {
      access.url = facts.subscription->url;
      return check_model_url(access.url);
    }
  }
  const std::string sign_in =
      facts.is_on_terminal ? text_at(object_at(&plan.profile->data, "subscription"), "hint") : "";
  if (access.plain_keys.empty())
    return fail(Code::invalid_request,
                concat("there is no key for the model API ", quote(api_info.name)),
                concat(sign_in, sign_in.empty() ? "" : "; or ", "export ", api_info.key_variable,
                       access.api == ModelApi::anthropic ? concat(" or ", kBearerVariable) : "",
                       "; or, as a server needs it, store one with `carrel secret set` and name it "
                       "in [model] key"));
  const std::string url = callers(facts, api_info.url_variable);
  if (url.empty()) return {};
  if (!facts.is_admin)
    return fail(Code::forbidden, "only an admin may name the model's URL",
                concat("unset ", api_info.url_variable));
  if (const Result<> sound = check_model_url(url); !sound)
    return fail(Code::invalid_request, concat(api_info.url_variable, ": ", sound.error().message),
                sound.error().hint);
  access.url = url;
  return {};
}

// OpenAI refuses tools for its newer models on Chat Completions, but many other servers have only
// that protocol.
OpenAiProtocol protocol_at(std::string_view url) {
  const std::string host = "." + lower_case(parse_server_url(url).value_or(ServerUrl()).host);
  return host.ends_with(".api.openai.com") || host.ends_with(".openai.azure.com")
             ? OpenAiProtocol::responses
             : OpenAiProtocol::chat;
}

Result<ModelAccess> access_to(ModelApi api, const GateFacts& facts, const Plan& plan) {
  const ModelSettings model = facts.environment.agent.model.value_or(ModelSettings());
  ModelAccess access{.api = api,
                     .url = model.url.empty() ? std::string(api_info_of(api).url) : model.url,
                     .headers = model.headers,
                     .name = facts.request.model,
                     .server_tools = model.server_tools,
                     .retries = model.retries};
  if (access.name.empty()) access.name = text_at(facts.opening, "model");
  if (access.name.empty()) access.name = model.name;
  if (access.name.empty()) access.name = facts.last_model;
  if (access.name.empty() && plan.profile != nullptr)
    access.name = plan.profile->default_model(api, plan.conditions());
  if (!model.key && !model.url.empty())
    return fail(Code::invalid_environment, "[model] has a url and no key",
                R"(add key = "${secret:NAME}", or key = "" for a server that wants none)");
  if (!model.key) {
    CARREL_CHECK(take_callers_key(facts, plan, model.is_bearer, access));
  } else if (!model.key->empty()) {
    access.headers.insert(key_header(api, *model.key, model.is_bearer));
    if (!model.key->contains("${")) access.plain_keys.push_back(*model.key);
  }
  access.protocol = model.protocol.value_or(protocol_at(access.url));
  return access;
}

Result<> check_variables(const Plan& plan) {
  if (plan.variables.empty()) return {};
  const Launch launch =
      plan.profile != nullptr
          ? launch_of(*plan.profile, plan.conditions(), {})
          : launch_of(plan.command, plan.model ? std::optional(plan.model->api) : std::nullopt, {});
  for (const std::string& given : plan.variables) {
    const std::string name = given.substr(0, given.find('='));
    if (name == "PATH" && (given.contains("$PATH") || given.contains("${PATH}")))
      return fail(Code::invalid_request, "the variable PATH holds $PATH, which is not expanded",
                  "spell out every folder; `carrel exec -- printenv PATH` shows the usual ones");
    if (std::ranges::any_of(launch.variables,
                            [&](const auto& own) { return own.starts_with(name + "="); }))
      return fail(Code::invalid_request,
                  concat("the variable ", quote(name), " is set for the harness by Carrel"),
                  "leave it out; a command or the check can set it for itself");
  }
  return {};
}

}  // namespace

std::vector<std::string_view> ModelAccess::conditions() const {
  std::vector<std::string_view> held{api_info_of(api).name};
  if (api == ModelApi::openai)
    held.emplace_back(protocol == OpenAiProtocol::responses ? "responses" : "chat");
  if (!name.empty()) held.emplace_back("model");
  if (server_tools) held.emplace_back("server_tools");
  if (is_subscription) held.emplace_back("subscription");
  return held;
}

std::vector<std::string_view> Plan::conditions() const {
  std::vector<std::string_view> held =
      model ? model->conditions() : std::vector<std::string_view>();
  if (is_on_terminal) held.emplace_back("terminal");
  return held;
}

std::vector<std::string> variable_names(std::span<const std::string> variables) {
  std::vector<std::string> names;
  for (const std::string& each : variables)
    names.push_back(to_utf8(each.substr(0, each.find('='))));
  return names;
}

GateFacts gate_facts_for(const TurnRequest& request, const SandboxFacts& sandbox,
                         const Authority& who, bool can_pause) {
  return {.request = request,
          .environment = sandbox.environment,
          .is_admin = who.scope.admin,
          .abilities = abilities_of(sandbox.environment.provider_kind()),
          .missing = tools::decide({sandbox}, {who, tools::Frontend::turn, can_pause}).missing,
          .directory = sandbox.directory};
}

Result<Plan> pass_gate(const GateFacts& facts) {
  if (!facts.is_on_terminal) CARREL_CHECK(check_request(facts.request));
  Plan plan{.is_on_terminal = facts.is_on_terminal};
  CARREL_TRY(plan.budget, budget_for(facts));
  CARREL_CHECK(choose_check_and_place(facts, plan));
  if (!facts.request.model.empty() && facts.environment.agent.model && !facts.is_admin)
    return fail(Code::forbidden, "only an admin may choose another model than the environment's",
                "leave it out");
  if (!facts.abilities)
    return fail(Code::unknown_provider,
                concat("there is no provider ", quote(facts.environment.provider)),
                R"(use provider = "local")");
  CARREL_CHECK(choose_harness(facts, plan));
  CARREL_TRY(const std::optional<ModelApi> api, choose_api(facts, plan));
  CARREL_CHECK(check_delivery(facts, plan, api.has_value()));
  CARREL_CHECK(check_room(facts.environment.boundary));
  if (plan.profile != nullptr && !facts.installed.contains(plan.harness))
    return fail(Code::unknown_harness, concat(plan.profile->title, " is not installed"),
                install_hint(plan.harness));
  if (api) {
    CARREL_TRY(plan.model, access_to(*api, facts, plan));
    plan.is_model_chosen = !facts.request.model.empty() ||
                           (!facts.last_model.empty() && plan.model->name == facts.last_model);
  }
  CARREL_CHECK(check_variables(plan));
  return plan;
}

}  // namespace carrel::turns
