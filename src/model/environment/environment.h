#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include <functional>
#include <memory>
#include "lib/base/result.h"
#include "model/environment/agent_settings.h"
#include "model/environment/image.h"
#include "model/environment/providers.h"
#include "model/environment/tool_settings.h"
#include "model/policy/boundary.h"

namespace carrel {

inline constexpr std::string_view kWorkspace = "/workspace";
// As a working directory, this stands for the sandbox's own, which other relative paths start at
// too.
inline constexpr std::string_view kStartDirectory = ".";
inline constexpr std::string_view kDefaultEnvironment = "default";
inline constexpr std::string_view kLocalProvider = "local";
inline constexpr size_t kLargestEnvironmentFile = size_t{1} << 20U;

// The resource limits of a sandbox. An environment that leaves a field unset gets the machine's
// default, if there is one.
struct Limits {
  std::optional<uint64_t> memory_bytes;
  std::optional<uint64_t> processes;
  std::optional<uint64_t> cpu_millis;  // thousandths of one CPU
  std::optional<uint64_t> disk_bytes;
  // These stand for "none", which lifts the default.
  bool lifts_memory = false;
  bool lifts_processes = false;
  bool lifts_disk = false;
  bool operator==(const Limits&) const = default;
  CARREL_FIELDS(memory_bytes, processes, cpu_millis, disk_bytes, lifts_memory, lifts_processes,
                lifts_disk)

  bool needs_cgroup() const { return memory_bytes || processes || cpu_millis; }
  bool guards_disk() const { return !disk_bytes && !lifts_disk; }
  Limits with_defaults(const Limits& defaults) const;
};

// Formats thousandths of a CPU as a decimal: 1500 gives "1.5".
std::string format_cpus(uint64_t cpu_millis);

// When an idle conversation sleeps and when it is reset. Both times count from its last use.
struct Lifetime {
  // Stands for "never". It is stored as a time, so that every reader of a row gets it right.
  static constexpr std::chrono::milliseconds kNever = std::chrono::days(365'000);

  std::chrono::milliseconds sleep_after = std::chrono::minutes(15);
  std::chrono::milliseconds reset_after = kNever;

  bool resets() const { return reset_after < kNever; }
};

using Variables = std::map<std::string, std::string>;
// Takes a list of NAME=VALUE.
Variables parse_variables(std::span<const std::string> assignments);

// A name and its value.
struct NamedText {
  std::string name;
  std::string value;
  bool operator==(const NamedText&) const = default;
  CARREL_FIELDS(name, value)
};

// How to build an image from a Dockerfile.
struct BuildSettings {
  // Absolute paths on the machine of the CLI that builds it.
  std::string dockerfile;
  std::string context;
  std::string target;
  std::vector<NamedText> arguments;
  // If not empty, the Dockerfile and the context must lie in this folder.
  std::string project;
  CARREL_FIELDS(dockerfile, context, target, arguments, project)
};

// Commands whose result every new sandbox of an environment starts with.
struct Setup {
  std::vector<std::string> commands;
  // Globs, from the top of each mount. A change to one of those files runs the commands again.
  std::optional<std::vector<std::string>> inputs;
  std::chrono::milliseconds timeout = std::chrono::minutes(30);
};

// A program that runs for as long as its sandbox does.
struct Service {
  std::string name;
  std::string command;
  // A command that succeeds once the service can be used. Empty if there is nothing to wait for.
  std::string ready;
  std::chrono::milliseconds timeout = std::chrono::seconds(60);
  // To be still running and unready at the timeout is no failure.
  bool may_outlast_timeout = false;
  bool operator==(const Service&) const = default;

  std::string log() const;
};

// The parsed settings from which a sandbox is made.
struct Environment {
  std::string name{kDefaultEnvironment};
  std::string image{kHostImage};
  std::string provider{kLocalProvider};
  std::optional<BuildSettings> build;
  // These two are empty unless they override the image's.
  std::string user;
  std::string directory;
  bool has_sudo = true;
  Setup setup;
  std::vector<Service> services;
  std::vector<uint16_t> ports;
  Variables variables;
  // It comes from a repository's devcontainer.json, where ${containerEnv:NAME} in a variable's
  // value stands for the image's.
  bool is_devcontainer = false;
  Limits limits;
  Lifetime lifetime;
  Boundary boundary;
  bool shell_tools = true;
  // Never changed after parsing, so that copies of the environment can share it.
  std::shared_ptr<ToolSettings> tools = std::make_shared<ToolSettings>();
  AgentSettings agent;
  std::vector<ProviderSettings> providers;

  // Returns the settings of the chosen provider, or nullopt for the local provider.
  std::optional<ProviderSettings> remote() const;
  std::string provider_kind() const;
  // True if the provider creates a whole machine for each sandbox.
  bool is_rented() const;
};

// The unparsed TOML text of an environment.
struct EnvironmentFile {
  // An absolute path, or empty if the environment did not come from a file.
  std::string path;
  std::string text;
  bool operator==(const EnvironmentFile&) const = default;
  CARREL_FIELDS(path, text)
};

// What a caller gave with -e: nothing, a stored environment's name, or a file.
using EnvironmentChoice = std::variant<std::monostate, std::string, EnvironmentFile>;

// The sandbox that a caller asks for. Without a conversation, the sandbox is thrown away after use.
struct Target {
  std::optional<std::string> conversation;
  EnvironmentChoice environment;
  // If false, the conversation is created on first use.
  bool must_exist = false;
  // From --project, --mount, --allow and the like.
  std::vector<Addition> additions;
  // True if a person can be asked to widen the boundary.
  bool interactive = false;
  // The working directory and the NAME=VALUE variables for an MCP session's commands or for a
  // harness.
  std::string directory{kStartDirectory};
  std::vector<std::string> variables;
  CARREL_FIELDS(conversation, environment, must_exist, additions, interactive, directory, variables)

  // Only the daemon sets the fields below. `label` tells apart sandboxes that have no conversation.
  std::string label;
  bool for_agent = false;
  bool relies_on_denials = false;
  // Shows the caller a line, when a start has something long to do.
  std::function<void(const std::string&)> on_progress;
  // Registers what to do if the caller goes meanwhile.
  std::function<void(std::function<void()>)> when_abandoned;
};

// The rule for the names of environments, tenants and snapshots, as a hint for errors.
inline constexpr std::string_view kPlainNameRule =
    "use up to 64 letters, digits, '.', '-' and '_', with a letter or digit first";
bool is_plain_name(std::string_view name);
Result<> check_environment_name(std::string_view name);
bool is_environment_name(std::string_view name);
inline bool is_devcontainer_file(std::string_view path) {
  return path.ends_with("devcontainer.json");
}
Result<> check_variable(std::string_view name, std::string_view value);
std::unexpected<Error> environment_file_too_large(std::string_view path);

// Defined in environment_file.cpp, because it needs the TOML parser. If `stored_as` is given, it is
// the environment's name, and a file that gives another name is refused.
Result<Environment> parse_environment(const EnvironmentFile& file, std::string_view stored_as = {});

}  // namespace carrel
