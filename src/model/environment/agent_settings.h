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

// What is usual for an API.
struct ApiCustoms {
  ModelApi api;
  std::string_view name;
  std::string_view url;
  const char* key_variable;
  const char* url_variable;
};
inline constexpr std::array<ApiCustoms, 3> kModelApis{{
    {ModelApi::anthropic, "anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY",
     "ANTHROPIC_BASE_URL"},
    {ModelApi::openai, "openai", "https://api.openai.com", "OPENAI_API_KEY", "OPENAI_BASE_URL"},
    {ModelApi::gemini, "gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY",
     "GOOGLE_GEMINI_BASE_URL"},
}};
// Anthropic's SDKs send this one as a bearer token, with or without the key.
inline constexpr const char* kBearerVariable = "ANTHROPIC_AUTH_TOKEN";
inline const ApiCustoms& customs_of(ModelApi api) {
  return kModelApis.at(static_cast<size_t>(api));
}
Result<ModelApi> parse_model_api(std::string_view name);
// It is put into harnesses' settings files, in several syntaxes.
Result<> check_model_name(std::string_view name);
// For a base, to which a route is added. The error does not quote it, since it may hold a password.
Result<> check_model_url(std::string_view url);

// Those that have a profile in harnesses/.
inline constexpr std::array<std::string_view, 5> kHarnessNames{"claude", "codex", "opencode", "pi",
                                                               "gemini"};
// Any other ACP agent.
inline constexpr std::string_view kCommandHarness = "command";
Result<> check_harness_name(std::string_view name);

// The two ways in which OpenAI's API generates.
enum class OpenAiProtocol : uint8_t { responses, chat };

struct ModelSettings {
  std::optional<ModelApi> api;
  // Empty for the API's own.
  std::string url;
  // May hold ${secret:NAME}. Empty for a server that wants none.
  std::optional<std::string> key;
  // The key goes in `Authorization: Bearer`, whatever header the API has for it.
  bool is_bearer = false;
  // Their values may hold ${secret:NAME}.
  std::map<std::string, std::string> headers;
  std::string name;
  std::optional<OpenAiProtocol> protocol;
  bool server_tools = false;
  // Unset for as many as fit into a few minutes.
  std::optional<unsigned> retries;
};

// The caller's own test of a turn's success.
struct Check {
  // A script for the sandbox's shell. Empty for none.
  std::string command;
  // How often the agent is given a failure's output, to try again.
  uint64_t retries = 0;
};
inline constexpr int64_t kMostCheckRetries = 100;
Result<> validate_check_command(std::string_view command);

// For one activation of a turn.
struct Budget {
  std::chrono::milliseconds time = std::chrono::hours(1);
  // Read and written together. Zero for no limit.
  uint64_t tokens = 0;
};

// [harness], [model], [turn] and [budget].
struct AgentSettings {
  std::string harness;
  std::vector<std::string> command;
  std::optional<ModelSettings> model;
  Check check;
  Budget budget;
};

}  // namespace carrel
