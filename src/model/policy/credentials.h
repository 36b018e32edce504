#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// Recognises secrets in a user's files. In doubt, something counts as a secret.
namespace carrel {

inline constexpr size_t kLargestSettings = size_t{1} << 20U;
// A .env with one of these words in its name, such as .env.example, is a template.
inline constexpr auto kTemplateEndings = std::to_array<std::string_view>(
    {"example", "sample", "template", "dist", "defaults", "schema"});

// Whether a file's name is one that people give to a file of secret variables.
bool is_env_file_name(std::string_view name);
// Whether a project's file of this name is all secrets.
bool is_secret_file_name(std::string_view name);
// Whether `path` names a package manager's settings, which may hold a token.
bool is_settings_path(std::string_view path);
// Whether a file of this name may be of one of those kinds, or git's settings.
bool may_hold_secrets(std::string_view name);

// Some registries take the token as a part of the path, conda's after /t/.
std::vector<std::string_view> tokens_in_path(std::string_view path);
bool has_token_in_url(std::string_view line);
// Returns git's or a package manager's settings without their tokens and passwords.
std::string without_credentials(std::string_view settings);
bool has_credential(std::string_view settings);

// Whether Cargo's or mise's own settings have only tables and URLs that hold no secret.
bool has_only_plain_settings(std::string_view settings);

}  // namespace carrel
