#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <array>
#include "lib/base/result.h"

namespace carrel {

enum class ModelApi : uint8_t { anthropic, openai, gemini };

// A model API's name, its default URL, and the variables that its SDKs read.
struct ModelApiInfo {
  ModelApi api;
  std::string_view name;
  std::string_view url;
  const char* key_variable;
  const char* url_variable;
};
inline constexpr std::array<ModelApiInfo, 3> kModelApis{{
    {ModelApi::anthropic, "anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY",
     "ANTHROPIC_BASE_URL"},
    {ModelApi::openai, "openai", "https://api.openai.com", "OPENAI_API_KEY", "OPENAI_BASE_URL"},
    {ModelApi::gemini, "gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY",
     "GOOGLE_GEMINI_BASE_URL"},
}};
// Anthropic's SDKs send this variable's value as a bearer token, whether or not an API key is set.
inline constexpr const char* kBearerVariable = "ANTHROPIC_AUTH_TOKEN";
inline const ModelApiInfo& api_info_of(ModelApi api) {
  return kModelApis.at(static_cast<size_t>(api));
}
Result<ModelApi> parse_model_api(std::string_view name);
// Allows few characters, because the name is written into harnesses' settings files, which use
// several syntaxes.
Result<> check_model_name(std::string_view name);
// Checks a base URL, to which a route is appended. The error does not quote the URL, since it may
// hold a password.
Result<> check_model_url(std::string_view url);

// The harnesses that have a profile in harnesses/.
inline constexpr std::array<std::string_view, 5> kHarnessNames{"claude", "codex", "opencode", "pi",
                                                               "gemini"};
// The harness name for any other ACP agent, which is given by its command.
inline constexpr std::string_view kCommandHarness = "command";
Result<> check_harness_name(std::string_view name);

// OpenAI's two generation protocols: Responses and Chat Completions.
enum class OpenAiProtocol : uint8_t { responses, chat };

// The settings of [model].
struct ModelSettings {
  std::optional<ModelApi> api;
  // Empty for the API's default URL.
  std::string url;
  // May hold ${secret:NAME}. Empty for a server that needs no key.
  std::optional<std::string> key;
  // If true, the key is sent as `Authorization: Bearer` instead of in the API's own header.
  bool is_bearer = false;
  // The values may hold ${secret:NAME}.
  std::map<std::string, std::string> headers;
  std::string name;
  std::optional<OpenAiProtocol> protocol;
  bool server_tools = false;
  // How often a failed model request is retried. If unset, as often as fits into a few minutes.
  std::optional<unsigned> retries;
};

// The caller's own test of a turn's success.
struct Check {
  // A script for the sandbox's shell. Empty if there is no check.
  std::string command;
  // How many times the agent is given a failed check's output and tries again.
  uint64_t retries = 0;
};
inline constexpr int64_t kMostCheckRetries = 100;
Result<> validate_check_command(std::string_view command);

// The limits on one activation of a turn.
struct Budget {
  std::chrono::milliseconds time = std::chrono::hours(1);
  // Input and output tokens together. Zero for no limit.
  uint64_t tokens = 0;
};

// The settings of [harness], [model], [turn] and [budget].
struct AgentSettings {
  std::string harness;
  std::vector<std::string> command;
  std::optional<ModelSettings> model;
  Check check;
  Budget budget;
};

}  // namespace carrel
