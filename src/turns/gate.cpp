#include "turns/gate.h"

#include <algorithm>

#include "base/text.h"
#include "core/quantity.h"
#include "turns/harnesses.h"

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
      return !callers(facts, customs_of(api).key_variable).empty();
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
                     quote(customs_of(*model->api).name)),
              concat("set model.api to ", quote(customs_of(spoken.front()).name),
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
  for (const tools::Absence& each : facts.missing) {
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

// The caller's key goes only where the caller's own shell would send it, and never to a URL that a
// file names.
Result<ModelAccess> access_to(ModelApi api, const GateFacts& facts, const Plan& plan) {
  const ApiCustoms& customs = customs_of(api);
  const ModelSettings model = facts.environment.agent.model.value_or(ModelSettings());
  ModelAccess access{api,
                     model.url.empty() ? std::string(customs.url) : model.url,
                     model.key.value_or(""),
                     !model.key,
                     facts.request.model.empty() ? model.name : facts.request.model,
                     model.retries};
  if (access.name.empty() && plan.profile != nullptr)
    access.name = plan.profile->default_model(api);
  if (model.key) return access;
  if (!model.url.empty())
    return fail(Code::invalid_environment, "[model] has a url and no key",
                R"(add key = "${secret:NAME}", or key = "" for a server that wants none)");
  access.key = callers(facts, customs.key_variable);
  if (access.key.empty())
    return fail(Code::invalid_request,
                concat("there is no key for the model API ", quote(customs.name)),
                concat("export ", customs.key_variable,
                       "; or, as a server needs it, store one with `carrel secret set` and name it "
                       "in [model] key"));
  if (has_control_character(access.key))
    return fail(Code::invalid_request, concat(customs.key_variable, " has a control character"),
                "set it to the key alone");
  if (const std::string url = callers(facts, customs.url_variable); !url.empty()) {
    if (!facts.is_admin)
      return fail(Code::forbidden, "only an admin may name the model's URL",
                  concat("unset ", customs.url_variable));
    if (const Result<> sound = check_model_url(url); !sound)
      return fail(Code::invalid_request, concat(customs.url_variable, ": ", sound.error().message),
                  sound.error().hint);
    access.url = url;
  }
  return access;
}

}  // namespace

Result<Plan> pass_gate(const GateFacts& facts) {
  CARREL_CHECK(check_request(facts.request));
  Plan plan;
  CARREL_TRY(plan.budget, budget_for(facts));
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
  }
  return plan;
}

}  // namespace carrel::turns
