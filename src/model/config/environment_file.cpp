#include <algorithm>
#include <array>
#include <cmath>

#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/config/toml_keys.h"
#include "model/environment/environment.h"

namespace carrel {
namespace {

using namespace keys;

// Below this the kernel kills even a shell as it starts.
constexpr uint64_t kLeastMemory = 4ULL << 20U;
// A file system needs room for its own metadata.
constexpr uint64_t kLeastDisk = 8ULL << 20U;
constexpr int64_t kMostProcesses = 4'194'304;  // PID_MAX_LIMIT

// Accepts a number that is bare or in quotes. Returns nullopt for anything else.
std::optional<double> number_of(const toml::node& node) {
  if (const auto* text = node.as_string()) {
    const std::string digits(trim(text->get()));
    if (digits.empty() || digits.find_first_not_of("0123456789.") != std::string::npos ||
        digits == "." || std::ranges::count(digits, '.') > 1) {
      return std::nullopt;
    }
    return std::strtod(digits.c_str(), nullptr);
  }
  return node.is_number() ? node.value<double>() : std::nullopt;
}

Result<> read_name(const toml::node& node, Environment& environment) {
  CARREL_TRY(std::string name, text_of(node, R"(name = "support")"));
  CARREL_CHECK(check_environment_name(name));
  if (!environment.name.empty() && name != environment.name) {
    return invalid(concat(quote(name), " is not ", quote(environment.name),
                          ", the name that it is being stored under"),
                   "make the two agree, or leave the key out");
  }
  if (environment.name.empty() && name == kDefaultEnvironment) {
    return invalid("'default' is the built-in environment, which a file cannot replace by itself",
                   "choose another name, or use: carrel env apply FILE --name default");
  }
  environment.name = std::move(name);
  return {};
}

Result<> read_image(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.image, text_of(node, R"(image = "host")"));
  if (is_digest(environment.image)) return {};
  CARREL_TRY(const ImageReference reference, parse_image_reference(environment.image));
  environment.image = reference.name();
  return {};
}

Result<> read_provider(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.provider, text_of(node, R"(provider = "local")"));
  return {};
}

Result<> read_variable(std::string_view name, const toml::node& node, Environment& environment) {
  CARREL_TRY(std::string value, text_of(node, concat(printable(name), R"( = "1")")));
  CARREL_CHECK(check_variable(name, value));
  if (value.find("${secret:") != std::string::npos) {
    return invalid("a secret cannot be put into a sandbox's variables",
                   "remove the reference; everything in env is readable inside the sandbox");
  }
  environment.variables.emplace(name, std::move(value));
  return {};
}

Result<uint64_t> size_of(const toml::node& node, uint64_t least, std::string_view example) {
  CARREL_TRY(const std::string text,
             node.is_integer() ? concat(node.as_integer()->get()) : text_of(node, example));
  Result<uint64_t> parsed = parse_size(text);
  if (!parsed) parsed.error().hint += R"(; "none" lifts the limit)";
  CARREL_TRY(const uint64_t bytes, std::move(parsed));
  if (bytes >= least) return bytes;
  return invalid(
      concat(format_size(bytes), " is too little to start a program"),
      concat("give at least ", format_size(least), ", with its unit; for example: ", example));
}

bool is_word(const toml::node& node, std::string_view word) {
  return lower_case(trim(node.value_or(std::string()))) == word;
}

Result<> read_memory(const toml::node& node, Environment& environment) {
  environment.limits.lifts_memory = is_word(node, "none");
  if (environment.limits.lifts_memory) return {};
  CARREL_TRY(environment.limits.memory_bytes, size_of(node, kLeastMemory, R"(memory = "2GiB")"));
  return {};
}

Result<> read_disk(const toml::node& node, Environment& environment) {
  environment.limits.lifts_disk = is_word(node, "none");
  if (environment.limits.lifts_disk) return {};
  CARREL_TRY(environment.limits.disk_bytes, size_of(node, kLeastDisk, R"(disk = "10GiB")"));
  return {};
}

Result<> read_processes(const toml::node& node, Environment& environment) {
  environment.limits.lifts_processes = is_word(node, "none");
  if (environment.limits.lifts_processes) return {};
  const double count = number_of(node).value_or(0);
  if (count < 1 || count > kMostProcesses || count != std::floor(count)) {
    return invalid(concat("expected a whole number from 1 to ", kMostProcesses),
                   R"(for example: processes = 1024, or processes = "none")");
  }
  environment.limits.processes = static_cast<uint64_t>(count);
  return {};
}

Result<> read_cpus(const toml::node& node, Environment& environment) {
  if (is_word(node, "none")) return {};
  const double cpus = number_of(node).value_or(0);
  if (std::isnan(cpus) || cpus < 0.01 || cpus > 8192) {
    return invalid("expected a number from 0.01 to 8192", "for example: cpus = 2, or cpus = 0.5");
  }
  environment.limits.cpu_millis = static_cast<uint64_t>(std::llround(cpus * 1000));
  return {};
}

Result<> read_sleep_after(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.lifetime.sleep_after, duration_of(node, R"(sleep_after = "15m")"));
  return {};
}

Result<> read_reset_after(const toml::node& node, Environment& environment) {
  if (is_word(node, "never")) return {};
  CARREL_TRY(environment.lifetime.reset_after,
             duration_of(node, R"(reset_after = "7d", or reset_after = "never")"));
  return {};
}

Result<> read_shell(const toml::node& node, Environment& environment) {
  CARREL_TRY(environment.shell_tools, flag_of(node, "shell = false"));
  return {};
}

constexpr auto kKeys = std::to_array<Key>({
    {"", "name", read_name},
    {"", "image", read_image},
    {"", "provider", read_provider},
    {"", "env", nullptr, nullptr, read_variable},
    {"", "limits", nullptr},
    {"", "tools", nullptr},
    {"limits", "memory", read_memory},
    {"limits", "processes", read_processes},
    {"limits", "cpus", read_cpus},
    {"limits", "disk", read_disk},
    {"tools", "shell", read_shell},
    {"", "lifetime", nullptr},
    {"lifetime", "sleep_after", read_sleep_after},
    {"lifetime", "reset_after", read_reset_after},

});

const std::vector<Key>& all_keys() {
  static const std::vector<Key> all = [] {
    std::vector<Key> joined(kKeys.begin(), kKeys.end());
    std::ranges::copy(boundary_keys(), std::back_inserter(joined));
    std::ranges::copy(tool_keys(), std::back_inserter(joined));
    std::ranges::copy(agent_keys(), std::back_inserter(joined));
    std::ranges::copy(provider_keys(), std::back_inserter(joined));
    std::ranges::copy(machine_keys(), std::back_inserter(joined));
    return joined;
  }();
  return all;
}

// The name joins the file's stem, for people to read, and a hash of its path, so that two files do
// not get the same name.
std::string name_from_path(const std::string& path) {
  const std::string file = name_of(path);
  const std::string stem = file.substr(0, std::min<size_t>(file.rfind('.'), 40));
  return concat(is_environment_name(stem) ? stem : "file", "-", stable_hash(path).substr(0, 12));
}

std::string built_image_name(const BuildSettings& build) {
  std::string all = concat(build.dockerfile, "\n", build.context, "\n", build.target);
  for (const NamedText& each : build.arguments) all += concat("\n", each.name, "=", each.value);
  return "built-" + stable_hash(all).substr(0, 12);
}

}  // namespace

Result<Environment> parse_environment(const EnvironmentFile& file, std::string_view stored_as) {
  // An environment without a path arrived as JSON, and one byte of JSON can take six in TOML.
  const size_t largest = kLargestEnvironmentFile * (file.path.empty() ? 6 : 1);
  if (file.text.size() > largest) return environment_file_too_large(file.path);
  CARREL_TRY(const toml::table table, parse_toml(file.path, file.text));
  Environment environment;
  environment.name = stored_as;
  if (file.path.starts_with('/')) environment.boundary.file = file.path;
  CARREL_CHECK(FileReader<Environment>(file.path, all_keys(), environment).read_table(table));
  CARREL_CHECK(settle_provider(file.path, table, environment));
  CARREL_CHECK(check_tools_together(file.path, table, environment));
  if (environment.name.empty()) environment.name = name_from_path(file.path);
  if (environment.build && environment.image == kHostImage)
    environment.image = built_image_name(*environment.build);
  return environment;
}

}  // namespace carrel
