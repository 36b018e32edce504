// The keys that say what a sandbox's machine is like: its user, its build, its set-up and its
// services.
#include "lib/base/files.h"
#include "model/config/toml_keys.h"
#include "model/environment/command.h"

namespace carrel::keys {
namespace {

Result<> read_user(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.user, text_of(node, R"(user = "dev")"));
  return {};
}

Result<> read_workdir(const toml::node& node, Environment& environment) {
  CARREL_TRY(const std::string path, text_of(node, R"(workdir = "/srv/app")"));
  CARREL_TRY(const std::string absolute, sandbox_path(path));
  environment.directory = plain_path(absolute);
  return {};
}

Result<> read_sudo(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.has_sudo, flag_of(node, "sudo = false"));
  return {};
}

Result<std::string> script_of(const toml::node& node, std::string_view example) {
  CARREL_TRY(std::string script, text_of(node, example));
  if (trim(script).empty())
    return invalid("the command is empty", concat("for example: ", example));
  CARREL_CHECK(check_command(shell_command(script)));
  return script;
}

Result<> read_setup(const toml::node& node, Environment& environment) {
  constexpr std::string_view kExample = R"(setup = ["npm ci"])";
  if (!node.is_array())
    return invalid("expected a list of commands", concat("for example: ", kExample));
  for (const toml::node& each : *node.as_array()) {
    CARREL_TRY(environment.setup.commands.emplace_back(), script_of(each, kExample));
  }
  return {};
}

Result<> read_setup_inputs(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.setup.inputs, texts_of(node, R"(setup_inputs = ["package-lock.json"])"));
  for (const std::string& each : *environment.setup.inputs) {
    if (each.empty() || each.starts_with('/') || each.contains("**") ||
        std::ranges::count(split(each, '/'), "..") > 0)
      return invalid(
          concat(quote(each), " is not a path in a mount"),
          R"(start at the top of the mount, and use * for one name, as in "packages/*/package.json")");
  }
  return {};
}

Result<> read_setup_timeout(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.setup.timeout, duration_of(node, R"(setup_timeout = "30m")"));
  return {};
}

Result<> read_ports(const toml::node& node, Environment& environment) {
  const auto refusal =
      invalid("expected a list of numbers from 1 to 65535", "for example: ports = [3000]");
  if (!node.is_array()) return refusal;
  for (const toml::node& each : *node.as_array()) {
    const uint16_t port = each.value_or(uint16_t{0});
    if (port == 0) return refusal;
    environment.ports.push_back(port);
  }
  return {};
}

BuildSettings& build_of(Environment& environment) {
  return environment.build ? *environment.build : environment.build.emplace();
}

Result<std::string> build_path_of(const toml::node& node, const Environment& environment,
                                  std::string_view example) {
  CARREL_TRY(const std::string path, text_of(node, example));
  CARREL_CHECK(check_path(path));
  if (environment.boundary.file.empty() && !path.starts_with('/'))
    return invalid(concat(quote(path), " is relative, and there is no file to start at"),
                   "give an absolute path");
  return resolve_against(parent_of(environment.boundary.file), path);
}

Result<> read_dockerfile(const toml::node& node, Environment& environment) {
  CARREL_TRY(build_of(environment).dockerfile,
             build_path_of(node, environment, R"(dockerfile = "Dockerfile")"));
  return {};
}

Result<> read_context(const toml::node& node, Environment& environment) {
  CARREL_TRY(build_of(environment).context, build_path_of(node, environment, R"(context = ".")"));
  return {};
}

Result<> read_stage(const toml::node& node, Environment& environment) {
  CARREL_TRY(build_of(environment).target, text_of(node, R"(target = "dev")"));
  return {};
}

Result<> read_build_argument(std::string_view name, const toml::node& node,
                             Environment& environment) {
  CARREL_TRY(std::string value, text_of(node, concat(printable(name), R"( = "1")")));
  CARREL_CHECK(check_variable(name, value));
  build_of(environment).arguments.push_back({std::string(name), std::move(value)});
  return {};
}

Result<> finish_build(const toml::node& node, Environment& environment) {
  CARREL_CHECK(require_keys(node, "dockerfile", R"(dockerfile = "Dockerfile")"));
  BuildSettings& build = build_of(environment);
  if (build.context.empty()) build.context = parent_of(build.dockerfile);
  environment.boundary.build_files = {build.dockerfile};
  return {};
}

Result<> start_service(std::string_view name, const toml::node& /*node*/,
                       Environment& environment) {
  if (!is_plain_name(name))
    return invalid(concat(quote(name), " is not a service's name"), std::string(kPlainNameRule));
  environment.services.push_back({std::string(name)});
  return {};
}

Result<> finish_service(const toml::node& node, Environment& /*environment*/) {
  return require_keys(node, "command", R"(command = "redis-server")");
}

Result<> read_service_command(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.services.back().command, script_of(node, R"(command = "redis-server")"));
  return {};
}

Result<> read_service_ready(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.services.back().ready, script_of(node, R"(ready = "redis-cli ping")"));
  return {};
}

Result<> read_service_timeout(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.services.back().timeout, duration_of(node, R"(timeout = "60s")"));
  return {};
}

constexpr auto kMachineKeys = std::to_array<Key>({
    {"", "user", read_user},
    {"", "workdir", read_workdir},
    {"", "sudo", read_sudo},
    {"", "setup", read_setup},
    {"", "setup_inputs", read_setup_inputs},
    {"", "setup_timeout", read_setup_timeout},
    {"", "ports", read_ports},
    {"", "build", nullptr, finish_build},
    {"build", "dockerfile", read_dockerfile},
    {"build", "context", read_context},
    {"build", "target", read_stage},
    {"build", "args", nullptr, nullptr, read_build_argument},
    {"", "services", nullptr, finish_service, start_service},
    {"services", "command", read_service_command},
    {"services", "ready", read_service_ready},
    {"services", "timeout", read_service_timeout},
});

}  // namespace

std::span<const Key> machine_keys() { return kMachineKeys; }

}  // namespace carrel::keys
