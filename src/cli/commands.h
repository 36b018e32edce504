#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "core/command.h"

namespace carrel::cli {

// What the command line said, before any of it is checked.
struct Options {
  std::optional<std::string> conversation;
  std::optional<std::string> environment;
  std::vector<std::string> mounts;
  std::vector<std::string> allowed_hosts;
  bool interactive = false;
  std::optional<std::string> timeout;
  std::optional<std::string> directory;
  std::optional<std::string> user;
  std::vector<std::string> variables;
  bool terminal = false;
  bool fail_on_denial = false;
  std::optional<std::string> pool;
  std::optional<std::string> most_sandboxes;
  std::optional<std::string> listen;
  std::optional<std::string> database;
  std::optional<std::string> audience;
  bool recursive = false;
  bool json = false;
  std::vector<std::string> operands;
};

// A checked command, ready to run. Returns the exit status.
using Job = std::function<Result<int>()>;

// The groups of options that a command can take.
enum Takes : uint8_t {
  kTakesJson = 1U << 0U,
  kTakesEnvironment = 1U << 1U,
  kTakesSandbox = 1U << 2U,
  kTakesProcess = 1U << 3U,
  kTakesExec = 1U << 4U,
  kTakesServe = 1U << 5U,
  kTakesCopy = 1U << 6U,
  kTakesAudience = 1U << 7U,
};

struct Subcommand {
  std::string_view name;
  std::string_view summary;
  std::string_view operands;
  size_t least_operands = 0;
  size_t most_operands = 0;
  unsigned takes = 0;
  // Then the exit status is the program's, and Carrel's own failures are 125.
  bool runs_a_program = false;
  // An error from this is bad usage.
  Result<Job> (*prepare)(const Options&) = nullptr;
  std::string_view details;
};

std::span<const Subcommand> subcommands();

struct Parsed {
  Result<Job> job;
  bool json = false;
};
// In parse.cpp, the only file that includes CLI11.
Parsed parse(const Subcommand& command, std::vector<std::string> words);

Result<> print(std::string_view text);

}  // namespace carrel::cli
