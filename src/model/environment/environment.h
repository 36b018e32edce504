#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include <memory>
#include "lib/base/result.h"
#include "model/environment/agent_settings.h"
#include "model/environment/image.h"
#include "model/environment/providers.h"
#include "model/environment/tool_settings.h"
#include "model/policy/boundary.h"

namespace carrel {

inline constexpr std::string_view kWorkspace = "/workspace";
inline constexpr std::string_view kDefaultEnvironment = "default";
inline constexpr std::string_view kLocalProvider = "local";
inline constexpr size_t kLargestEnvironmentFile = size_t{1} << 20U;

struct Limits {
  std::optional<uint64_t> memory_bytes;
  std::optional<uint64_t> processes;
  std::optional<uint64_t> cpu_millis;  // thousandths of one CPU
  std::optional<uint64_t> disk_bytes;
  bool operator==(const Limits&) const = default;
  CARREL_FIELDS(memory_bytes, processes, cpu_millis, disk_bytes)
};

// "1.5" for 1500.
std::string format_cpus(uint64_t cpu_millis);

// Both count from the last use.
struct Lifetime {
  std::chrono::milliseconds sleep_after = std::chrono::minutes(15);
  std::chrono::milliseconds reset_after = std::chrono::days(7);
};

using Variables = std::map<std::string, std::string>;

struct NamedText {
  std::string name;
  std::string value;
  bool operator==(const NamedText&) const = default;
  CARREL_FIELDS(name, value)
};

struct Environment {
  std::string name{kDefaultEnvironment};
  std::string image{kHostImage};
  std::string provider{kLocalProvider};
  Variables variables;
  Limits limits;
  Lifetime lifetime;
  Boundary boundary;
  bool shell_tools = true;
  // Never changed once it is parsed, so that copies can share it.
  std::shared_ptr<ToolSettings> tools = std::make_shared<ToolSettings>();
  AgentSettings agent;
  std::vector<ProviderSettings> providers;

  // Nothing for the local one.
  std::optional<ProviderSettings> remote() const;
  std::string provider_kind() const;
  // Each of its sandboxes is a whole machine, which the provider makes.
  bool is_rented() const;
};

struct EnvironmentFile {
  // Absolute, or empty for one that did not come from a file.
  std::string path;
  std::string text;
  bool operator==(const EnvironmentFile&) const = default;
  CARREL_FIELDS(path, text)
};

// What a caller said with -e: nothing, a stored environment's name, or a file.
using EnvironmentChoice = std::variant<std::monostate, std::string, EnvironmentFile>;

// The sandbox that a caller asks for. Without a conversation it is thrown away after use.
struct Target {
  std::optional<std::string> conversation;
  EnvironmentChoice environment;
  // Otherwise it is made on first use.
  bool must_exist = false;
  // From --mount, --allow and --quiet-denial.
  std::vector<Addition> additions;
  // A person can be asked to widen the boundary.
  bool interactive = false;
  // Where an MCP session's commands or a harness start, and the NAME=VALUE that they get.
  std::string directory{kWorkspace};
  std::vector<std::string> variables;
  CARREL_FIELDS(conversation, environment, must_exist, additions, interactive, directory, variables)

  // Only the daemon sets these. The first tells apart those that have no conversation.
  std::string label;
  bool for_agent = false;
  bool relies_on_denials = false;
};

// For environments, tenants and snapshots.
inline constexpr std::string_view kPlainNameRule =
    "use up to 64 letters, digits, '.', '-' and '_', with a letter or digit first";
bool is_plain_name(std::string_view name);
Result<> check_environment_name(std::string_view name);
bool is_environment_name(std::string_view name);
Result<> check_variable(std::string_view name, std::string_view value);
std::unexpected<Error> environment_file_too_large(std::string_view path);

// Defined in environment_file.cpp, apart from the rest because it needs the TOML parser.
// With `stored_as`, that is its name, and the file may not say otherwise.
Result<Environment> parse_environment(const EnvironmentFile& file, std::string_view stored_as = {});

}  // namespace carrel
