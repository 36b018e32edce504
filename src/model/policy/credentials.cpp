#include "model/policy/credentials.h"

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/masking.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr auto kSettingsFiles = std::to_array<std::string_view>(
    {"/.npmrc", "/.yarnrc", "/.yarnrc.yml", "/.pypirc", "/pip.conf", "/uv.toml", "/.cargo/config",
     "/.cargo/config.toml", "/.cargo/credentials", "/.cargo/credentials.toml"});
constexpr std::string_view kEndOfUrl = " \t\r\n\"'";

// A value can have keys of its own, as an inline table or a helper's script does.
bool has_secret_key(std::string_view line) {
  constexpr auto kKeyWords = std::to_array<std::string_view>(
      {"_auth", "token", "password", "secret", "authident", "extraheader"});
  if (trim(line).starts_with('[')) return false;
  const std::string lower = lower_case(line);
  const std::string_view key = trim(std::string_view(lower).substr(0, lower.find('=')));
  // A proxy's address can have a login and no scheme.
  if (key == "pass" || key == "smtppass" || (key.ends_with("proxy") && lower.contains('@')))
    return true;
  return std::ranges::any_of(kKeyWords, [&](std::string_view word) {
    const size_t at = lower.find(word);
    return at != std::string::npos &&
           (lower.find('=', at) != std::string::npos || !lower.contains('='));
  });
}

std::string without_logins(std::string line) {
  // Many remotes' URLs have a plain user name, which is shorter than a token.
  constexpr size_t kShortestToken = 20;
  for (size_t at = 0; (at = line.find("://", at)) != std::string::npos;) {
    at += 3;
    const std::string host = line.substr(at, line.find_first_of(concat(kEndOfUrl, "/"), at) - at);
    const std::string user = host.substr(0, host.rfind('@'));
    if (host.contains('@') && (user.contains(':') || user.size() >= kShortestToken))
      line.erase(at, user.size() + 1);
  }
  return line;
}

}  // namespace

bool has_token_in_url(std::string_view line) {
  for (size_t at = 0; (at = line.find("://", at)) != std::string_view::npos;) {
    at += 3;
    const std::string_view url = line.substr(at, line.find_first_of(kEndOfUrl, at) - at);
    if (url.contains('?') || url.contains('@') ||
        !tokens_in_path(url.substr(std::min(url.find('/'), url.size()))).empty())
      return true;
    at += url.size();
  }
  return false;
}

std::vector<std::string_view> tokens_in_path(std::string_view path) {
  std::vector<std::string_view> tokens;
  std::string_view last;
  for (const std::string_view part : split(path, '/')) {
    if (std::exchange(last, part) == "t" || is_unguessable(part)) tokens.push_back(part);
  }
  return tokens;
}

bool is_env_file_name(std::string_view name) {
  const std::string lower = lower_case(name);
  const auto is_template = [&](std::string_view word) {
    return std::ranges::count(kTemplateEndings, word) > 0;
  };
  return (lower.starts_with(".env.") || lower.ends_with(".env") || lower == ".envrc") &&
         std::ranges::none_of(split(lower, '.'), is_template);
}

bool is_secret_file_name(std::string_view name) {
  return is_env_file_name(name) || name == ".netrc" || name == ".git-credentials";
}

bool is_settings_path(std::string_view path) {
  const std::string whole = concat("/", path);
  return std::ranges::any_of(kSettingsFiles, [&](auto end) { return whole.ends_with(end); });
}

bool may_hold_secrets(std::string_view name) {
  return is_secret_file_name(name) ||
         std::ranges::any_of(kSettingsFiles, [&](auto path) { return name_of(path) == name; });
}

std::string without_credentials(std::string_view settings) {
  std::string kept;
  while (!settings.empty()) {
    // A backslash joins two lines.
    size_t end = settings.find('\n');
    while (end != std::string_view::npos &&
           trim(settings.substr(0, end).substr(end - std::min<size_t>(end, 2))).ends_with('\\'))
      end = settings.find('\n', end + 1);
    const std::string_view line = settings.substr(0, std::min(end, settings.size()) + 1);
    settings.remove_prefix(line.size());
    const std::string plain = without_logins(std::string(line));
    if (!has_secret_key(plain)) kept += plain;
  }
  return kept;
}

bool has_credential(std::string_view settings) { return without_credentials(settings) != settings; }

bool has_only_plain_settings(std::string_view settings) {
  constexpr auto kTables =
      std::to_array<std::string_view>({"alias", "build", "net", "profile", "registries", "settings",
                                       "source", "target", "term", "tools", "unstable"});
  bool is_in_table = false;
  for (const std::string_view whole : split(without_byte_order_mark(settings), '\n')) {
    const std::string_view line = trim(whole);
    // A credential provider's arguments can hold the token.
    if (has_token_in_url(line) || line.contains("credential")) return false;
    if (line.starts_with('['))
      is_in_table = std::ranges::count(kTables, line.substr(1, line.find_first_of(".]") - 1)) > 0;
    if (!is_in_table && !line.empty() && !line.starts_with('#')) return false;
  }
  return !has_credential(settings);
}

}  // namespace carrel
