#include "egress/own_settings.h"

#include <fnmatch.h>

#include "egress/echo_filter.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/config/own_user_settings.h"
#include "model/policy/allow_entries.h"
#include "model/policy/credentials.h"
#include "model/policy/presets.h"

namespace carrel {
namespace {

void add_login(Network& network, const OwnRegistry& registry) {
  const RegistryLogin& login = registry.login;
  const ServerUrl url = parse_server_url(registry.mirror.url).value_or(ServerUrl());
  Injection injection{.host = {url.host, url.port},
                      .header = "Authorization",
                      .value = login.authorization,
                      .is_literal = true,
                      .requests = downloads_under(registry.login_path),
                      .preset = registry.mirror.preset,
                      .needs_tls = url.tls};
  if (!login.authorization.empty()) {
    injection.secrets = secrets_in_authorization(injection.value);
  } else if (!login.user.empty() || !login.password.empty()) {
    const std::string password =
        login.is_password_in_base64 ? from_base64(login.password).value_or("") : login.password;
    injection.value = "Basic " + to_base64(concat(login.user, ":", password));
    injection.secrets = secrets_in_authorization(injection.value);
  }
  if (injection.value.empty() || has_control_character(injection.value)) return;
  // The last header wins, and one of the environment's must.
  const auto is_of_environment = [](const Injection& each) { return each.preset.empty(); };
  network.inject.insert(std::ranges::find_if(network.inject, is_of_environment), injection);
  if (registry.mirror.preset != "@npm") return;
  injection.requests = npm_audits_under(url.prefix);
  network.inject.insert(network.inject.begin(), std::move(injection));
}

void add_path_token(Network& network, const OwnRegistry& registry) {
  if (registry.path_with_token.empty()) return;
  const ServerUrl url = parse_server_url(registry.mirror.url).value_or(ServerUrl());
  Injection injection{.host = {url.host, url.port},
                      .header = std::string(kPathToken),
                      .value = registry.path_with_token,
                      .is_literal = true,
                      .requests = downloads_under(""),
                      .preset = registry.mirror.preset,
                      .needs_tls = url.tls};
  for (const std::string_view token : tokens_in_path(registry.path_with_token)) {
    if (!registry.login_path.contains(token)) injection.secrets.emplace_back(token);
  }
  network.inject.insert(network.inject.begin(), injection);
  if (registry.mirror.preset != "@npm") return;
  injection.requests = npm_audits_under(url.prefix);
  network.inject.insert(network.inject.begin(), std::move(injection));
}

bool lists_host(std::string_view patterns, const std::string& name) {
  if (const std::vector<std::string_view> parts = split(patterns, '|');
      patterns.starts_with("|1|") && parts.size() == 3)
    return keyed_hash(from_base64(parts[1]).value_or(""), name, "sha1") == from_base64(parts[2]);
  bool is_listed = false;
  for (const std::string_view pattern : split(patterns, ',')) {
    const std::string bare = lower_case(pattern.substr(pattern.starts_with('!') ? 1 : 0));
    if (bare != name && (bare.contains('[') || ::fnmatch(bare.c_str(), name.c_str(), 0) != 0))
      continue;
    if (pattern.starts_with('!')) return false;
    is_listed = true;
  }
  return is_listed;
}

std::vector<KnownHost> find_known_hosts(const Network& network) {
  std::string text = read_own_file(own_variable("HOME") + "/.ssh/known_hosts") + "\n" +
                     read_own_file("/etc/ssh/ssh_known_hosts");
  std::ranges::replace(text, '\t', ' ');
  std::vector<KnownHost> found;
  std::vector<std::string_view> revoked;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = split(trim(line), ' ');
    if (words.size() >= 4 && words[0] == "@revoked") revoked.push_back(words[3]);
    if (words.size() < 3 || words[0].starts_with('@') || words[0].starts_with('#')) continue;
    for (const HostRule& rule : network.allow) {
      if (rule.is_pattern() || rule.port == 0 ||
          !rules_for(network, {rule.host, rule.port}).empty())
        continue;
      const KnownHost known{known_host_name({rule.host, rule.port}), std::string(words[1]),
                            std::string(words[2])};
      if (lists_host(words[0], known.name) && std::ranges::count(found, known) == 0)
        found.push_back(known);
    }
  }
  std::erase_if(found,
                [&](const KnownHost& each) { return std::ranges::count(revoked, each.key) > 0; });
  return found;
}

}  // namespace

Network with_own_settings(Network network, std::span<const std::string> presets) {
  const UserSettings settings = own_user_settings();
  for (const std::string& preset : presets) {
    for (const OwnRegistry& registry : find_registries(preset, settings)) {
      add_mirror(network, registry.mirror);
      add_login(network, registry);
      add_path_token(network, registry);
    }
  }
  if (std::ranges::count(network.presets, kSshAgentPreset) > 0)
    network.known_hosts = find_known_hosts(network);
  return network;
}

}  // namespace carrel
