#include "model/environment/environment.h"

#include <algorithm>

#include "lib/base/text.h"
#include "model/environment/command.h"

namespace carrel {

Limits Limits::with_defaults(const Limits& defaults) const {
  Limits all = *this;
  if (!memory_bytes && !lifts_memory) all.memory_bytes = defaults.memory_bytes;
  if (!processes && !lifts_processes) all.processes = defaults.processes;
  return all;
}

Variables parse_variables(std::span<const std::string> assignments) {
  Variables variables;
  for (const std::string& each : assignments)
    variables.emplace(each.substr(0, each.find('=')), each.substr(each.find('=') + 1));
  return variables;
}

std::string Service::log() const { return concat("/var/tmp/carrel-services/", name, ".log"); }

std::string format_cpus(uint64_t cpu_millis) {
  std::string text = concat(cpu_millis / 1000, ".", concat(1000 + (cpu_millis % 1000)).substr(1));
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

bool is_plain_name(std::string_view name) {
  const auto allowed = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter == '-' ||
           letter == '_' || letter == '.';
  };
  return !name.empty() && name.size() <= 64 && name[0] != '.' && name[0] != '-' &&
         std::ranges::all_of(lower_case(name), allowed);
}

bool is_environment_name(std::string_view name) {
  return is_plain_name(name) && !lower_case(name).ends_with(".toml");
}

Result<> check_environment_name(std::string_view name) {
  if (is_environment_name(name)) return {};
  return fail(Code::invalid_request, concat(quote(name), " is not an environment name"),
              concat(kPlainNameRule, " and no .toml last"));
}

Result<> check_variable(std::string_view name, std::string_view value) {
  if (name.empty() || name.find_first_of("= ") != std::string_view::npos ||
      has_control_character(name)) {
    return fail(Code::invalid_request, concat(quote(name), " is not a variable name"),
                "use a name without '=', spaces or control characters, such as MY_SETTING");
  }
  if (value.find('\0') != std::string_view::npos) {
    return fail(Code::invalid_request, concat("the value of ", quote(name), " has a NUL character"),
                "a variable cannot hold one; remove it");
  }
  if (name.size() + 1 + value.size() > kLongestArgument) {
    return fail(Code::too_large, concat("the variable ", quote(name), " is over 128 KiB"),
                "Linux allows no more; pass the value in a file");
  }
  return {};
}

std::unexpected<Error> environment_file_too_large(std::string_view path) {
  return fail(Code::too_large,
              concat("the environment file ", quote(path), " is over the limit of 1 MiB"),
              "check that -e names the right file");
}

std::optional<ProviderSettings> Environment::remote() const {
  const auto found = std::ranges::find(providers, provider, &ProviderSettings::key);
  return found != providers.end() ? std::optional(*found) : std::nullopt;
}

bool Environment::is_rented() const {
  const std::optional<ProviderSettings> settings = remote();
  return settings && settings->rents();
}

std::string Environment::provider_kind() const {
  return remote().value_or(ProviderSettings{.kind = provider}).kind;
}

}  // namespace carrel
