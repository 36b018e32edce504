#include "services/turns/gate.h"

#include "support.h"

namespace carrel::turns {
namespace {

using namespace std::chrono_literals;

// It passes the gate until a test changes it.
struct Attempt {
  TurnRequest request{.prompt = "Fix the test.",
                      .caller_variables = {{"ANTHROPIC_API_KEY", "callers-key"}}};
  Environment environment = must(parse_environment(
      {"/work/env.toml", "harness.name = 'claude'\nmodel.api = 'anthropic'\nbudget.tokens = 100"}));
  bool is_admin = false;
  std::optional<Abilities> abilities = abilities_of(kLocalProvider);
  std::vector<tools::MissingTool> missing;
  std::set<std::string> installed{"claude", "pi"};
  std::string last_harness;
  std::string last_model;

  ModelSettings& model() { return environment.agent.model.value(); }
  void mount_at(const char* target) { environment.boundary.mounts.push_back({"/data", target}); }
  Result<Plan> pass() const {
    return pass_gate(
        {request, environment, is_admin, abilities, missing, installed, last_harness, last_model});
  }
};

struct Fault {
  const char* want;
  void (*make)(Attempt&);
};

// Each wins over all that follow it.
constexpr auto kFaults = std::to_array<Fault>({
    {"invalid_request: the prompt is empty", [](Attempt& a) { a.request.prompt = " \n"; }},
    {"forbidden: only an admin may raise", [](Attempt& a) { a.request.max_tokens = 101; }},
    {"forbidden: only an admin may choose", [](Attempt& a) { a.request.model = "other"; }},
    {"unknown_provider: ", [](Attempt& a) { a.abilities = abilities_of("elsewhere"); }},
    {"unknown_harness: there is no harness", [](Attempt& a) { a.request.harness = "clod"; }},
    {"invalid_environment: Claude Code cannot speak",
     [](Attempt& a) { a.model().api = ModelApi::gemini; }},
    {"tool_undeliverable: the provider", [](Attempt& a) { a.abilities = Abilities(); }},
    {"tool_undeliverable: the client tool",
     [](Attempt& a) { a.missing.push_back({"connect", "", Code::tool_undeliverable}); }},
    {"invalid_environment: the mount at", [](Attempt& a) { a.mount_at("/home/user"); }},
    {"unknown_harness: Claude Code is not installed | run: carrel harness install claude",
     [](Attempt& a) { a.installed.clear(); }},
    {"invalid_environment: [model] has a url and no key",
     [](Attempt& a) { a.model().url = "https://models.test"; }},
    {"invalid_request: there is no key",
     [](Attempt& a) { a.request.caller_variables.erase("ANTHROPIC_API_KEY"); }},
    {"invalid_request: ANTHROPIC_API_KEY has a control character",
     [](Attempt& a) { a.request.caller_variables["ANTHROPIC_API_KEY"] = "a\nb"; }},
    {"forbidden: only an admin may name the model's URL",
     [](Attempt& a) { a.request.caller_variables["ANTHROPIC_BASE_URL"] = "https://own.test"; }},
});

TEST(Gate, OfAnyTwoFaultsTheEarlierWins) {
  EXPECT_EQ(outcome(Attempt().pass()), "ok");
  for (size_t first = 0; first < kFaults.size(); ++first) {
    for (size_t second = first; second < kFaults.size(); ++second) {
      Attempt attempt;
      kFaults.at(second).make(attempt);
      kFaults.at(first).make(attempt);
      EXPECT_THAT(outcome(attempt.pass()), testing::StartsWith(kFaults.at(first).want))
          << "with " << kFaults.at(second).want;
    }
  }
}

TEST(Gate, RefusesWhatItMustAndNoMore) {
  for (const Fault& row : std::to_array<Fault>({
           {"ok", [](Attempt& a) { a.request.max_tokens = 100; }},
           {"forbidden", [](Attempt& a) { a.request.timeout_ms = 3'600'001; }},
           {"ok", [](Attempt& a) { a.mount_at("/home/user/.carrel-not"); }},
           {"invalid_environment", [](Attempt& a) { a.mount_at("/run/carrel/harness/pi"); }},
           {"ok",
            [](Attempt& a) { a.missing.push_back({"c", "", Code::tool_undeliverable, true}); }},
           // Whether a server answers is known only when the turn runs.
           {"ok", [](Attempt& a) { a.missing.push_back({"tasks_*", "it is down"}); }},
           {"tool_undeliverable", [](Attempt& a) { a.abilities->model_requests = false; }},
           {"tool_undeliverable", [](Attempt& a) { a.abilities->harness_files = false; }},
           {"unknown_harness: no harness", [](Attempt& a) { a.environment.agent.harness = ""; }},
           {"unknown_harness", [](Attempt& a) { a.request.harness = "command"; }},
           {"invalid_request", [](Attempt& a) { a.request.activation_id = "no-conversation"; }},
           {"invalid_request", [](Attempt& a) { a.request.prompt = "\xFF"; }},
           {"too_large", [](Attempt& a) { a.request.instructions.assign(kLongestPrompt, 'a'); }},
       })) {
    Attempt attempt;
    row.make(attempt);
    EXPECT_THAT(outcome(attempt.pass()), testing::StartsWith(row.want));
  }
}

TEST(Gate, AnAdminMayChooseTheBudgetTheModelAndItsUrl) {
  Attempt attempt{.is_admin = true};
  attempt.request.timeout_ms = 7'200'000;
  attempt.request.max_tokens = 500;
  attempt.request.model = "other";
  attempt.request.caller_variables["ANTHROPIC_BASE_URL"] = "https://own.test";
  const Plan plan = must(attempt.pass());
  EXPECT_TRUE(plan.budget.time == 2h);
  EXPECT_EQ(plan.budget.tokens, 500U);
  EXPECT_EQ(plan.model.value().name, "other");
  EXPECT_EQ(plan.model.value().url, "https://own.test");
}

TEST(Gate, TheEnvironmentsKeyNeverGoesToTheCallersUrl) {
  Attempt attempt{.is_admin = true};
  attempt.model().key = "${secret:model}";
  attempt.request.caller_variables["ANTHROPIC_BASE_URL"] = "https://own.test";
  const ModelAccess access = must(attempt.pass()).model.value();
  EXPECT_EQ(access.url, "https://api.anthropic.com");
  EXPECT_EQ(access.headers, (Templates{{"x-api-key", "${secret:model}"}}));
  EXPECT_TRUE(access.callers_headers.empty());
}

TEST(Gate, WithNoModelTheCallersKeyChoosesTheApi) {
  Attempt attempt;
  attempt.environment.agent.model.reset();
  attempt.request.harness = "pi";
  attempt.request.caller_variables = {{"OPENAI_API_KEY", " "}, {"GEMINI_API_KEY", "key\r\n"}};
  const ModelAccess access = must(attempt.pass()).model.value();
  EXPECT_EQ(access.api, ModelApi::gemini);
  EXPECT_EQ(access.callers_headers, (Templates{{"x-goog-api-key", "key"}}));
  EXPECT_TRUE(access.headers.empty());
  EXPECT_EQ(access.name, find_profile("pi")->default_model(ModelApi::gemini, {}));
}

TEST(Gate, TheLastHarnessServesOnlyWhereNoneIsNamed) {
  Attempt attempt{.last_harness = "pi"};
  EXPECT_EQ(must(attempt.pass()).harness, "claude");
  attempt.environment.agent.harness.clear();
  EXPECT_EQ(must(attempt.pass()).harness, "pi");
  attempt.request.harness = "claude";
  EXPECT_EQ(must(attempt.pass()).harness, "claude");
}

TEST(Gate, TheLastModelComesWithItsHarness) {
  Attempt attempt{.last_harness = "pi", .last_model = "small"};
  attempt.environment.agent.harness.clear();
  EXPECT_EQ(must(attempt.pass()).model.value().name, "small");
  EXPECT_TRUE(must(attempt.pass()).is_model_chosen);
  attempt.model().name = "declared";
  EXPECT_EQ(must(attempt.pass()).model.value().name, "declared");
}

TEST(Gate, AVariableThatWouldNotHoldIsRefused) {
  Attempt attempt;
  for (const auto& [variable, want] : std::to_array<std::array<const char*, 2>>({
           {"ANTHROPIC_API_KEY=a", "is set for the harness"},
           {"PATH=/opt/bin:$PATH", "is not expanded"},
           {"OPENAI_API_KEY=a", "ok"},
       })) {
    attempt.request.target.variables = {variable};
    EXPECT_THAT(outcome(attempt.pass()), HasSubstr(want));
  }
}

TEST(Gate, OnlyOpenAiItselfGetsResponsesUnasked) {
  for (const auto& [url, want] : std::to_array<std::array<const char*, 2>>({
           {"", "openai responses"},
           {"https://EU.api.openai.com/v1", "openai responses"},
           {"https://own.openai.azure.com/openai/v1", "openai responses"},
           {"https://api.openai.com.test/v1", "openai chat"},
           {"http://127.0.0.1:11434/v1", "openai chat"},
       })) {
    Attempt attempt;
    attempt.request.harness = "pi";
    attempt.model() = {.api = ModelApi::openai, .url = url, .key = "", .name = "m"};
    EXPECT_EQ(join(must(attempt.pass()).model.value().conditions(), " "), concat(want, " model"));
    attempt.model().protocol = OpenAiProtocol::responses;
    EXPECT_EQ(must(attempt.pass()).model.value().protocol, OpenAiProtocol::responses);
  }
}

TEST(Gate, ACommandNeedsNoInstallAndGetsNoModelUnasked) {
  Attempt attempt{.abilities = Abilities{.tools = true}, .installed = {}};
  attempt.environment.agent = {.harness = "command", .command = {"agent", "--acp"}};
  const Plan plan = must(attempt.pass());
  EXPECT_EQ(join(plan.command, " "), "agent --acp");
  EXPECT_FALSE(plan.model);
  attempt.request.model = "any";
  EXPECT_THAT(outcome(attempt.pass()), HasSubstr("only if model.api names its API"));
}

}  // namespace
}  // namespace carrel::turns
