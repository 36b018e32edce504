#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/config/toml_keys.h"
#include "model/config/tool_values.h"
#include "model/environment/command.h"
#include "model/policy/allow_entries.h"

namespace carrel::keys {
namespace {

Result<> start_mount(const toml::node& /*node*/, Environment& environment) {
  environment.boundary.mounts.emplace_back();
  return {};
}

Result<> finish_mount(const toml::node& node, Environment& environment) {
  CARREL_CHECK(
      require_keys(node, "source target", R"(source = "./repo" and target = "/workspace/repo")"));
  return check_mounts(environment.boundary.mounts);
}

Result<> read_source(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string source, text_of(node, R"(source = "./repo")"));
  CARREL_CHECK(check_path(source));
  const std::string& file = environment.boundary.file;
  if (source.starts_with('~') || source.starts_with('$'))
    return invalid(concat(quote(source), " is not expanded"),
                   "write the whole path, or one that starts at this file");
  if (file.empty() && !source.starts_with('/'))
    return invalid(concat(quote(source), " is relative, and there is no file to start at"),
                   "give an absolute path on the server");
  environment.boundary.mounts.back().source = resolve_against(parent_of(file), source);
  return {};
}

Result<> read_target(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string target, text_of(node, R"(target = "/workspace/repo")"));
  CARREL_TRY(environment.boundary.mounts.back().target, parse_mount_target(target));
  return {};
}

Result<> read_mode(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string mode, text_of(node, R"(mode = "rw")"));
  CARREL_TRY(environment.boundary.mounts.back().mode, parse_mount_mode(mode));
  return {};
}

Result<> read_protect_git(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.boundary.mounts.back().protects_git, flag_of(node, "protect_git = false"));
  return {};
}

Result<> read_special_files(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.boundary.mounts.back().allows_special_files,
             flag_of(node, "special_files = true"));
  return {};
}

template <bool hides>
Result<> read_guards(const toml::node& node, Environment& environment) {
  CARREL_TRY(const auto paths,
             texts_of(node, hides ? R"(hide = [".env"])" : R"(protect = [".git"])"));
  std::vector<Guard>& guards = environment.boundary.mounts.back().guards;
  std::erase_if(guards, [](const Guard& guard) { return guard.hides == hides; });
  for (const std::string& given : paths) {
    CARREL_TRY(std::string path, parse_guarded_path(given));
    guards.push_back({std::move(path), hides});
  }
  return {};
}

Result<> read_allow(const toml::node& node, Environment& environment) {
  CARREL_TRY(const auto hosts, texts_of(node, R"(allow = ["example.com"])"));
  for (const std::string& host : hosts)
    CARREL_CHECK(add_allowed(environment.boundary.network, host));
  return {};
}

Result<> read_hosts(const toml::node& node, Environment& environment) {
  constexpr std::string_view kExample =
      R"(hosts = { "db.example.test" = "127.0.0.1" }, with the name in quotes)";
  if (!node.is_table()) return invalid("expected a table", concat("for example: ", kExample));
  const auto one_host = [](std::string_view text) -> Result<std::string> {
    CARREL_TRY(HostRule rule, parse_host_rule(text));
    if (rule.port == 0 && !rule.is_pattern()) return std::move(rule.host);
    return invalid(concat(quote(text), " is not one name or address"),
                   "ports and patterns belong in `allow`");
  };
  for (const auto& [key, value] : *node.as_table()) {
    CARREL_TRY(const std::string given, text_of(value, kExample));
    CARREL_TRY(const std::string name, one_host(key.str()));
    CARREL_TRY(const std::string address, one_host(given));
    if (!environment.boundary.network.hosts.emplace(name, address).second)
      return invalid(concat(quote(name), " is there twice"),
                     "names match in any letter case; keep one");
  }
  return {};
}

Result<> read_enforce(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.boundary.network.enforce, flag_of(node, "enforce = true"));
  return {};
}

Result<> start_injection(const toml::node& /*node*/, Environment& environment) {
  environment.boundary.network.inject.emplace_back();
  return {};
}

Result<> finish_injection(const toml::node& node, Environment& /*environment*/) {
  return require_keys(
      node, "host header value",
      R"(host = "example.com", header = "Authorization" and value = "Bearer ${secret:example}")");
}

Result<> read_injected_host(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string text, text_of(node, R"(host = "example.com")"));
  CARREL_TRY(const HostRule rule, parse_host_rule(text));
  if (rule.host == "*")
    return invalid("the header would go to any host that the sandbox chooses",
                   "name the host that it is for");
  environment.boundary.network.inject.back().host = rule;
  return {};
}

Result<> read_injected_header(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string header, text_of(node, R"(header = "Authorization")"));
  environment.boundary.network.inject.back().header = header;
  return check_injected_header(header);
}

Result<> read_injected_value(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.boundary.network.inject.back().value,
             header_value_of(node, R"(value = "Bearer ${secret:example}")"));
  return {};
}

Result<> start_rule(const toml::node& /*node*/, Environment& environment) {
  environment.boundary.network.rules.push_back({.restricts = true});
  return {};
}

Result<> finish_rule(const toml::node& node, Environment& environment) {
  CARREL_CHECK(require_keys(node, "host", R"(host = "example.com" and methods = ["GET"])"));
  Network& network = environment.boundary.network;
  RequestRule rule = std::move(network.rules.back());
  network.rules.pop_back();
  if (rule.requests.is_everything())
    return invalid("a rule needs methods or paths", "to allow the whole host, put it in `allow`");
  network.add_rule(std::move(rule));
  return {};
}

Result<> read_rule_host(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string text, text_of(node, R"(host = "example.com")"));
  CARREL_TRY(environment.boundary.network.rules.back().host, parse_allowed_host(text));
  return {};
}

// `list` is the network's rules or its injections.
template <auto list, bool is_paths>
Result<> read_requests(const toml::node& node, Environment& environment) {
  CARREL_TRY(const auto texts,
             texts_of(node, is_paths ? R"(paths = ["/api/**"])" : R"(methods = ["GET"])"));
  if (texts.empty())
    return invalid("the list is empty, so nothing would match",
                   "name some, or leave the key out for all");
  RequestPattern& requests = (environment.boundary.network.*list).back().requests;
  for (const std::string& text : texts) {
    CARREL_TRY((is_paths ? requests.paths : requests.methods).emplace_back(),
               is_paths ? parse_path_glob(text) : parse_method(text));
  }
  return {};
}

Result<> read_quiet(const toml::node& node, Environment& environment) {
  CARREL_TRY(const auto patterns,
             texts_of(node, R"(quiet = ["telemetry.example.com", "**/__pycache__/**"])"));
  for (const std::string& pattern : patterns) CARREL_CHECK(environment.boundary.quiet.add(pattern));
  return {};
}

Result<> read_default_quiet(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.boundary.quiet.has_defaults, flag_of(node, "default_quiet = false"));
  return {};
}

Result<> read_approval_timeout(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.boundary.approval_timeout,
             duration_of(node, R"(approval_timeout = "5m")"));
  return {};
}

constexpr auto kBoundaryKeys = std::to_array<Key>({
    {"", "mounts", start_mount, finish_mount},
    {"mounts", "source", read_source},
    {"mounts", "target", read_target},
    {"mounts", "mode", read_mode},
    {"mounts", "protect", read_guards<false>},
    {"mounts", "protect_git", read_protect_git},
    {"mounts", "special_files", read_special_files},
    {"mounts", "hide", read_guards<true>},
    {"", "network"},
    {"network", "allow", read_allow},
    {"network", "hosts", read_hosts},
    {"network", "enforce", read_enforce},
    {"network", "inject", start_injection, finish_injection},
    {"network.inject", "host", read_injected_host},
    {"network.inject", "header", read_injected_header},
    {"network.inject", "value", read_injected_value},
    {"network.inject", "methods", read_requests<&Network::inject, false>},
    {"network.inject", "paths", read_requests<&Network::inject, true>},
    {"network", "rules", start_rule, finish_rule},
    {"network.rules", "host", read_rule_host},
    {"network.rules", "methods", read_requests<&Network::rules, false>},
    {"network.rules", "paths", read_requests<&Network::rules, true>},
    {"", "boundary"},
    {"boundary", "quiet", read_quiet},
    {"boundary", "default_quiet", read_default_quiet},
    {"boundary", "approval_timeout", read_approval_timeout},
});

}  // namespace

std::span<const Key> boundary_keys() { return kBoundaryKeys; }

}  // namespace carrel::keys
