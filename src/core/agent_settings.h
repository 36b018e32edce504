#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include <array>
#include "base/result.h"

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

struct ModelSettings {
  std::optional<ModelApi> api;
  // Empty for the API's own.
  std::string url;
  // May hold ${secret:NAME}. Empty for a server that wants none.
  std::optional<std::string> key;
  std::string name;
  unsigned retries = 3;
};

// For one activation of a turn.
struct Budget {
  std::chrono::milliseconds time = std::chrono::hours(1);
  // Read and written together. Zero for no limit.
  uint64_t tokens = 0;
};

// [harness], [model] and [budget].
struct AgentSettings {
  std::string harness;
  std::vector<std::string> command;
  std::optional<ModelSettings> model;
  Budget budget;
};

}  // namespace carrel
