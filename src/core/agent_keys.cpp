#include "core/secret_text.h"
#include "core/toml_keys.h"
#include "core/tool_values.h"

namespace carrel::keys {

// The keys of [harness], [model] and [budget].
namespace {

ModelSettings& model_of(Environment& environment) {
  if (!environment.agent.model) environment.agent.model.emplace();
  return *environment.agent.model;
}

Result<> read_harness_name(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.agent.harness, text_of(node, R"(name = "claude")"));
  return environment.agent.harness == kCommandHarness
             ? Result<>()
             : check_harness_name(environment.agent.harness);
}

Result<> read_harness_command(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.agent.command, command_of(node));
  return {};
}

Result<> finish_harness(const toml::node& /*node*/, Environment& environment) {
  AgentSettings& agent = environment.agent;
  if (agent.harness.empty()) agent.harness = kCommandHarness;
  if ((agent.harness == kCommandHarness) != agent.command.empty()) return {};
  return invalid("a harness takes either a name or a command",
                 R"(for example: name = "claude", or command = ["my-agent", "--acp"])");
}

Result<> read_model_api(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string name, text_of(node, R"(api = "anthropic")"));
  CARREL_TRY(model_of(environment).api, parse_model_api(name));
  return {};
}

Result<> read_model_url(const toml::node& node, Environment& environment) {
  CARREL_TRY(model_of(environment).url, text_of(node, R"(url = "https://api.anthropic.com")"));
  const std::string& url = model_of(environment).url;
  if (url.contains("${"))
    return invalid("a URL is shown in errors, and so can hold no secret", "put it in key");
  return check_model_url(url);
}

Result<> read_model_key(const toml::node& node, Environment& environment) {
  CARREL_TRY(model_of(environment).key, key_of(node, R"(key = "${secret:anthropic}")"));
  return {};
}

Result<> read_model_name(const toml::node& node, Environment& environment) {
  CARREL_TRY(model_of(environment).name, text_of(node, R"(name = "gemini-2.5-pro")"));
  return check_model_name(model_of(environment).name);
}

Result<> read_model_retries(const toml::node& node, Environment& environment) {
  constexpr int64_t kMostRetries = 20;
  const int64_t count = node.value_exact<int64_t>().value_or(-1);
  if (count < 0 || count > kMostRetries)
    return invalid(concat("expected a whole number from 0 to ", kMostRetries),
                   "for example: retries = 3");
  model_of(environment).retries = static_cast<unsigned>(count);
  return {};
}

Result<> finish_model(const toml::node& node, Environment& environment) {
  const ModelSettings& model = model_of(environment);
  if (model.url.empty() && !model.key) return {};
  // Or a key could go to another provider than the one that it is for.
  return require_keys(node, "api", R"(api = "anthropic")");
}

Result<> read_time_budget(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.agent.budget.time, duration_of(node, R"(time = "30m")"));
  return {};
}

Result<> read_token_budget(const toml::node& node, Environment& environment) {
  const int64_t count = node.value_exact<int64_t>().value_or(0);
  if (count <= 0)
    return invalid("expected a whole number above zero, without quotes",
                   "for example: tokens = 2_000_000");
  environment.agent.budget.tokens = static_cast<uint64_t>(count);
  return {};
}

constexpr auto kAgentKeys = std::to_array<Key>({
    {"", "harness", nullptr, finish_harness},
    {"harness", "name", read_harness_name},
    {"harness", "command", read_harness_command},
    {"", "model", nullptr, finish_model},
    {"model", "api", read_model_api},
    {"model", "url", read_model_url},
    {"model", "key", read_model_key},
    {"model", "name", read_model_name},
    {"model", "retries", read_model_retries},
    {"", "budget", nullptr},
    {"budget", "time", read_time_budget},
    {"budget", "tokens", read_token_budget},
});

}  // namespace

std::span<const Key> agent_keys() { return kAgentKeys; }

}  // namespace carrel::keys
