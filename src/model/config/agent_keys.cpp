#include "model/config/toml_keys.h"
#include "model/config/tool_values.h"

namespace carrel::keys {

// The keys of [harness], [model], [turn] and [budget].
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
  CARREL_TRY(model_of(environment).name, text_of(node, R"(name = "claude-sonnet-4-6")"));
  return check_model_name(model_of(environment).name);
}

Result<unsigned> retries_of(const toml::node& node, int64_t most, std::string_view example) {
  const int64_t count = node.value_exact<int64_t>().value_or(-1);
  if (count >= 0 && count <= most) return static_cast<unsigned>(count);
  return invalid(concat("expected a whole number from 0 to ", most),
                 concat("for example: ", example));
}

Result<> read_model_retries(const toml::node& node, Environment& environment) {
  constexpr int64_t kMostRetries = 20;
  CARREL_TRY(model_of(environment).retries, retries_of(node, kMostRetries, "retries = 3"));
  return {};
}

Result<> read_model_auth(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string way, text_of(node, R"(auth = "bearer")"));
  model_of(environment).is_bearer = way == "bearer";
  if (way == "bearer" || way == "key") return {};
  return invalid(concat("there is no way to authenticate called ", quote(way)),
                 R"(use "bearer", or "key" for the API's own header)");
}

Result<> read_model_headers(const toml::node& node, Environment& environment) {
  CARREL_TRY(model_of(environment).headers, headers_of(node));
  return {};
}

Result<> read_model_protocol(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string name, text_of(node, R"(protocol = "responses")"));
  model_of(environment).protocol =
      name == "chat" ? OpenAiProtocol::chat : OpenAiProtocol::responses;
  if (name == "chat" || name == "responses") return {};
  return invalid(concat("OpenAI's API has no protocol ", quote(name)),
                 R"(use "responses", or "chat" for Chat Completions)");
}

Result<> read_server_tools(const toml::node& node, Environment& environment) {
  CARREL_TRY(model_of(environment).server_tools, flag_of(node, "server_tools = true"));
  return {};
}

Result<> read_check(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.agent.check.command, text_of(node, R"(check = "npm test")"));
  return validate_check_command(environment.agent.check.command);
}

Result<> read_check_retries(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.agent.check.retries,
             retries_of(node, kMostCheckRetries, "check_retries = 2"));
  return {};
}

Result<> finish_model(const toml::node& node, Environment& environment) {
  const ModelSettings& model = model_of(environment);
  if (model.protocol && model.api.value_or(ModelApi::openai) != ModelApi::openai)
    return invalid(R"(only api = "openai" has a choice of protocol)", "leave protocol out");
  if (model.url.empty() && !model.key && model.headers.empty()) return {};
  // `api` is required here. Otherwise a key could be sent to a provider that it is not meant for.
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
    {"model", "auth", read_model_auth},
    {"model", "headers", read_model_headers},
    {"model", "protocol", read_model_protocol},
    {"model", "server_tools", read_server_tools},
    {"", "turn"},
    {"turn", "check", read_check},
    {"turn", "check_retries", read_check_retries},
    {"", "budget", nullptr},
    {"budget", "time", read_time_budget},
    {"budget", "tokens", read_token_budget},
});

}  // namespace

std::span<const Key> agent_keys() { return kAgentKeys; }

}  // namespace carrel::keys
