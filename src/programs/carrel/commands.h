#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "model/environment/command.h"
#include "operations/table.h"
#include "programs/carrel/relay.h"

namespace carrel::cli {

// What the command line said, before any of it is checked.
struct Options {
  std::optional<std::string> conversation;
  std::optional<std::string> environment;
  std::optional<std::string> project;
  bool live = false;
  std::vector<std::string> shown;
  std::vector<std::string> mcp_configs;
  std::vector<std::string> mounts;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> quiet_denials;
  bool interactive = false;
  std::optional<std::string> timeout;
  std::optional<std::string> directory;
  std::optional<std::string> user;
  std::vector<std::string> variables;
  bool terminal = false;
  bool fail_on_denial = false;
  bool detach = false;
  bool follow = false;
  bool remove = false;
  std::optional<std::string> pool;
  std::optional<std::string> most_sandboxes;
  std::optional<std::string> listen;
  std::optional<std::string> database;
  std::optional<std::string> bucket;
  std::optional<std::string> secret_key;
  std::optional<std::string> node;
  std::optional<std::string> node_address;
  std::optional<std::string> lease;
  std::vector<std::string> quotas;
  std::optional<std::string> certificate;
  std::optional<std::string> key;
  std::optional<std::string> grace;
  std::optional<std::string> domain;
  std::optional<std::string> log_format;

  std::optional<std::string> tenant;
  bool admin = false;
  std::vector<std::string> environments;
  std::vector<std::string> grants;
  std::optional<std::string> expires;
  std::optional<std::string> label;

  std::optional<std::string> name;
  std::optional<std::string> snapshot;
  std::optional<std::string> tag;
  std::optional<std::string> harness;
  std::optional<std::string> model;
  std::optional<std::string> max_tokens;
  std::optional<std::string> check;
  std::optional<std::string> check_retries;
  std::optional<std::string> largest;
  bool insecure = false;
  bool quiet = false;
  bool no_open = false;
  std::optional<std::string> audience;
  std::optional<std::string> branch;
  std::optional<std::string> idle;
  bool yes = false;
  bool all_users = false;
  bool force = false;
  bool stat = false;
  bool suggest = false;
  bool recursive = false;
  bool json = false;
  std::vector<std::string> operands;
  std::optional<std::string> file;
  std::optional<std::string> stage;
  std::vector<std::string> build_arguments;
  bool no_cache = false;

  Result<uint64_t> largest_image() const;
};

// A checked command, ready to run. Returns the exit status.
using Job = std::function<Result<int>()>;

// The groups of options that a command can take.
enum Takes : uint32_t {
  kTakesJson = 1U << 0U,
  kTakesEnvironment = 1U << 1U,
  kTakesSandbox = 1U << 2U,
  kTakesProcess = 1U << 3U,
  kTakesExec = 1U << 4U,
  kTakesServe = 1U << 5U,
  kTakesCopy = 1U << 6U,
  kTakesAudience = 1U << 7U,
  kTakesToken = 1U << 8U,
  kTakesName = 1U << 9U,
  kTakesImage = 1U << 10U,
  kTakesPull = 1U << 11U,
  kTakesSnapshot = 1U << 12U,
  kTakesPort = 1U << 13U,
  kTakesTag = 1U << 14U,
  kTakesSigning = 1U << 15U,
  kTakesTurn = 1U << 16U,
  kTakesQuiet = 1U << 17U,
  kTakesConsole = 1U << 18U,
  kTakesDatabase = 1U << 19U,
  kTakesIds = 1U << 20U,
  kTakesUser = 1U << 21U,
  kTakesForce = 1U << 22U,
  kTakesStat = 1U << 23U,
  kTakesBranch = 1U << 24U,
  kTakesIdle = 1U << 25U,
  kTakesBuild = 1U << 26U,
  kTakesOutput = 1U << 27U,
  kTakesRemove = 1U << 28U,
  kTakesFollow = 1U << 29U,
  kTakesModel = 1U << 30U,
  kTakesSuggest = 1U << 31U,
};

// One command of the CLI: its help text, what it accepts, and the function that prepares it.
struct Subcommand {
  // One word, or two for a member of a group such as `image`.
  std::string_view name;
  std::string_view summary;
  std::string_view operands;
  size_t least_operands = 0;
  size_t most_operands = 0;
  unsigned takes = 0;
  // If true, the exit status is that of the program, and Carrel's own failures exit with 125.
  bool runs_a_program = false;
  // Checks the options and returns the job. An error from it is reported as bad usage.
  Result<Job> (*prepare)(const Options&) = nullptr;
  std::string_view details;
  // For a command with its own exit statuses: reports an error, and returns the status. May be
  // null.
  int (*report)(const Error&, bool as_json) = nullptr;
  // For a command of the table of operations, in place of `prepare`.
  const operations::Operation* operation = nullptr;
};

// Each group of commands is defined in the file of the same name.
std::span<const Subcommand> agent_commands();
std::span<const Subcommand> sandbox_commands();
std::span<const Subcommand> conversation_commands();
std::span<const Subcommand> boundary_commands();
std::span<const Subcommand> content_commands();
std::span<const Subcommand> tool_commands();
std::span<const Subcommand> turn_commands();
std::span<const Subcommand> daemon_commands();

struct CommandGroup {
  std::string_view heading;
  std::vector<Subcommand> commands;
};
// Those commands, and the ones of the table of operations, in the order of the help.
std::vector<CommandGroup> command_groups();
std::vector<Subcommand> subcommands();
Result<Job> prepare_operation(const Subcommand& command, const Options& options);

Job call_daemon(wire::DaemonRequest request, RelayOptions how = {});
// Makes a call that reads `input`. The local daemon is passed the descriptor itself; a remote
// server is sent the bytes read from it.
Result<int> call_with_input(const wire::DaemonRequest& request, Fd input);

wire::Meter meter_for(const Options& options);

// Prepares a call that takes no arguments.
template <class Request>
Result<Job> prepare_plain(const Options& options) {
  return call_daemon({Request{}, options.json});
}

// Checks that the first operand is a valid conversation id, and returns a job that makes `call`.
Result<Job> call_on_conversation(const Options& options, wire::DaemonCall call);

// A parsed command line: the job or a usage error, and whether to report errors as JSON.
struct Parsed {
  Result<Job> job;
  bool json = false;
};
// Defined in parse.cpp, the only file that includes CLI11.
Parsed parse(const Subcommand& command, std::vector<std::string> words);

Result<> print(std::string_view text);

}  // namespace carrel::cli
