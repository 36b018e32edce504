#include "model/environment/environment.h"
#include "services/turns/harness/profile.h"
#include "support.h"

namespace carrel::turns {
namespace {

using testing::ContainsRegex;
using testing::Not;

Result<AgentSettings> agent_of(std::string text) {
  CARREL_TRY(const Environment environment, parse_environment({"/work/env.toml", std::move(text)}));
  return environment.agent;
}

TEST(AgentKeys, AreAllRead) {
  const AgentSettings agent = must(agent_of(R"(
    harness.command = ["agent", "--acp"]
    budget = { time = "30m", tokens = 2_000 }
    [model]
    api = "openai"
    url = "http://127.0.0.1:8000/v1"
    key = "${secret:model}"
    name = "org/Model-1.5:8b"
    retries = 0)"));
  const ModelSettings& model = agent.model.value();
  EXPECT_EQ(concat(agent.harness, ": ", join(agent.command, " ")), "command: agent --acp");
  EXPECT_EQ(concat(api_info_of(model.api.value()).name, " ", model.url, " ", model.key.value(), " ",
                   model.name, " ", model.retries.value()),
            "openai http://127.0.0.1:8000/v1 ${secret:model} org/Model-1.5:8b 0");
  EXPECT_EQ(concat(agent.budget.time.count(), " ", agent.budget.tokens), "1800000 2000");
}

TEST(AgentKeys, HaveDefaults) {
  const AgentSettings agent = must(agent_of("harness.name = 'pi'"));
  EXPECT_FALSE(agent.model);
  EXPECT_EQ(concat(agent.budget.time.count(), " ", agent.budget.tokens), "3600000 0");
  const ModelSettings keyless =
      must(agent_of("model = { api = 'openai', key = '' }")).model.value();
  EXPECT_TRUE(keyless.key.has_value());
  EXPECT_FALSE(keyless.retries);
  EXPECT_FALSE(keyless.server_tools);
}

TEST(AgentKeys, NameTheCauseAndTheFix) {
  const std::vector<std::pair<std::string, std::string>> rows{
      {"[harness]", "either a name or a command"},
      {"harness = { name = 'pi', command = ['a'] }", "either a name or a command"},
      {"harness.name = 'command'", "either a name or a command"},
      {"harness.name = 'cladue'", "did you mean 'claude'?"},
      {"model.api = 'mistral'", "use anthropic, openai or gemini"},
      {"model.key = 'k'", "'api'"},
      {"model.url = 'https://a.test'", "'api'"},
      {"model.url = 'https://a.test/${secret:k}'", "can hold no secret"},
      {R"(model.key = "a\nb")", "write it on one line"},
      {R"(model.name = 'a"b')", "is not a model's name"},
      {"model.name = '$(a)'", "is not a model's name"},
      {"model.name = '--yolo'", "is not a model's name"},
      {"model.retries = -1", "from 0 to 20"},
      {"model.retries = 21", "from 0 to 20"},
      {"model.auth = 'basic'", R"(use "bearer")"},
      {"model.headers = { a = 'b' }", "'api'"},
      {"model.headers = { host = 'b' }", "where a request goes"},
      {"model.protocol = 'completions'", R"(use "responses")"},
      {"model = { api = 'gemini', protocol = 'chat' }", "leave protocol out"},
      {"model.server_tools = 'true'", "without quotes"},
      {"model.model = 'a'", "did you mean 'model.name'?"},
      {"model.apiKey = 'a'", "did you mean 'model.key'?"},
      {"turn.check-retries = 1", "did you mean 'turn.check_retries'?"},
      {"turn.retries = 1", "did you mean 'turn.check_retries'?"},
      {"budget.timeout = '1h'", "did you mean 'budget.time'?"},
      {"turn.check = ' '", "the check is empty"},
      {"turn.check = ['npm', 'test']", R"(check = "npm test")"},
      {"turn.check_retries = 101", "from 0 to 100"},
      {"budget.tokens = 0", "above zero"},
      {"budget.tokens = '100'", "without quotes"},
      {"budget.token = 100", "did you mean 'budget.tokens'?"},
      {"budget.time = 30", R"(time = "30m")"},
  };
  for (const auto& [text, want] : rows) {
    EXPECT_THAT(outcome(agent_of("\n" + text)), HasSubstr(want)) << text;
    EXPECT_THAT(outcome(agent_of("\n" + text)), HasSubstr("env.toml:2: ")) << text;
  }
}

Places places() {
  return {"http://127.0.0.1:9", "the-key", "the-model", "/the-bundle", "/the-state"};
}

std::string spelled_out(const Launch& launch) {
  std::string all = concat(join(launch.argv, "\n"), "\n", join(launch.variables, "\n"), "\n",
                           json_text(launch.session_meta), launch.opening_prompt);
  for (const auto& [path, content] : launch.files) all += concat("\n", path, "\n", content);
  return all;
}

TEST(Profiles, EachLaunchesOnEachOfItsApisWithNoPlaceholderLeft) {
  ASSERT_EQ(profiles().size(), kHarnessNames.size());
  for (const Profile& profile : profiles()) {
    std::set<std::string> launches;
    for (const ModelApi api : profile.apis) {
      SCOPED_TRACE(concat(profile.name, " on ", api_info_of(api).name));
      std::vector<std::string_view> conditions{api_info_of(api).name, "model"};
      if (api == ModelApi::openai) conditions.emplace_back("chat");
      const Launch launch = launch_of(profile, conditions, places());
      const std::string all = spelled_out(launch);
      EXPECT_TRUE(launches.insert(all).second);
      EXPECT_THAT(all, Not(ContainsRegex("[{][a-z_]+[}]")));
      for (const std::string& place : {places().url, places().key, places().model, places().bundle})
        EXPECT_THAT(all, HasSubstr(place));
      // It gets the shim in one way, and only one.
      EXPECT_NE(all.contains(kShimProgram), launch.mcp_in_session);
      for (const auto& [path, content] : launch.files) {
        EXPECT_THAT(path, testing::StartsWith("/the-state/"));
        EXPECT_TRUE(!path.ends_with(".json") || parse_json(content, path).has_value()) << path;
      }
    }
    EXPECT_FALSE(launches.empty()) << profile.name;
  }
}

TEST(Profiles, EachEntryWhoseConditionsHoldIsMergedInOrder) {
  const Profile profile{.data = must(parse_json(R"({
    "command": ["a"], "mcp_in_session": true, "env": {"A": "1", "B": "2"},
    "files": {"f": {"x": {"y": 1, "z": 2}}, "g": ["one", "two"]},
    "when": [{"if": ["openai", "!model"], "env": {"A": null}, "files": {"f": {"x": {"y": 3}}}},
             {"if": ["openai", "chat"], "command": ["b"]},
             {"if": [], "env": {"B": "4"}}]})",
                                                ""))
                                    .as_object()};
  const auto launched = [&](std::vector<std::string_view> conditions) {
    return spelled_out(launch_of(profile, conditions, places()));
  };
  EXPECT_EQ(launched({"openai"}), "a\nB=4\nnull\nf\n{\"x\":{\"y\":3,\"z\":2}}\ng\none\ntwo");
  EXPECT_THAT(launched({"openai", "chat", "model"}), testing::StartsWith("b\nA=1\nB=4\n"));
}

TEST(Profiles, ACommandGetsTheUsualVariablesOfItsApi) {
  const std::vector<std::string> command{"agent", "{key}"};
  EXPECT_EQ(launch_of(command, ModelApi::openai, places()).argv, command);
  EXPECT_EQ(join(launch_of(command, ModelApi::openai, places()).variables, " "),
            "OPENAI_BASE_URL=http://127.0.0.1:9/v1 OPENAI_API_KEY=the-key CARREL_MODEL=the-model");
  EXPECT_TRUE(launch_of(command, std::nullopt, places()).variables.empty());
}

// Those that need Node have none on some processors.
std::vector<wire::Package> pinned_for(const Profile& profile, const Variables& variables) {
  std::vector<std::string> assignments;
  for (const auto& [name, value] : variables) assignments.push_back(concat(name, "=", value));
  const auto packages = packages_of(profile, assignments);
  if (!packages && packages.error().message.contains("pins none")) return {};
  EXPECT_FALSE(must(packages).empty()) << profile.name;
  return must(packages);
}

TEST(Profiles, PackagesComeFromThePublicRegistriesWithAHash) {
  for (const Profile& profile : profiles()) {
    for (const wire::Package& package : pinned_for(profile, {})) {
      EXPECT_THAT(package.url, testing::StartsWith(package.folder == "node"
                                                       ? "https://conda.anaconda.org/conda-forge/"
                                                       : "https://registry.npmjs.org/"));
      EXPECT_THAT(package.integrity, ContainsRegex("^sha(256|512)-[A-Za-z0-9+/]{43}"))
          << package.url;
    }
    for (const std::string& version : pinned_versions(profile))
      EXPECT_THAT(version, ContainsRegex("@[0-9]+[.][0-9]+[.][0-9]+$"));
  }
}

// The entries for other platforms too, which no install here would read.
TEST(Profiles, LockfilesNameNoOtherRegistry) {
  for (const std::string_view name : kHarnessNames) {
    const std::string path = concat(CARREL_HARNESSES, "/", name, "/package-lock.json");
    const json::value lock = must(parse_json(must(read_file(path)), path));
    for (const auto& [place, locked] : lock.at("packages").as_object()) {
      if (place.empty()) continue;
      EXPECT_THAT(text_at(locked.if_object(), "resolved"),
                  testing::StartsWith("https://registry.npmjs.org/"))
          << path;
    }
  }
}

TEST(Profiles, MirrorsTakeThePlaceOfBothRegistries) {
  const Variables mirrors{{"npm_config_registry", "https://m.test/npm/"},
                          {"CARREL_CONDA_FORGE", "https://m.test/conda"}};
  for (const wire::Package& package : pinned_for(*find_profile("codex"), mirrors))
    EXPECT_THAT(package.url, ContainsRegex("^https://m.test/(npm/[^/]|conda/linux-)"));
}

}  // namespace
}  // namespace carrel::turns
