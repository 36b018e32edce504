#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "model/environment/bundle.h"
#include "model/environment/environment.h"

namespace carrel {

// Where the guest puts the install's certificate authority: alone, and with the image's own.
inline constexpr std::string_view kAuthorityFile = "/run/carrel/ca.pem";
inline constexpr std::string_view kTrustFile = "/run/carrel/ca-bundle.pem";
// Holds carrel-guest, for scripts that call tools.
inline constexpr std::string_view kOwnPrograms = "/run/carrel/bin";
// Holds it again as `sudo`. It comes early in the PATH of commands that may use that.
inline constexpr std::string_view kSudoFolder = "/run/carrel/sudo";
// A copy of PATH, from which a login shell gets back what its image's /etc/profile has dropped.
inline constexpr std::string_view kSavedPath = "CARREL_PATH";
inline constexpr uint32_t kUserId = 1000;
// MAX_ARG_STRLEN, less the terminator.
inline constexpr size_t kLongestArgument = (size_t{128} << 10U) - 1;

enum class User : uint8_t { user, root, last = root };
Result<User> parse_user(std::string_view name);
std::string_view home_of(User user);

struct TerminalSize {
  uint16_t rows = 24;
  uint16_t columns = 80;
  CARREL_FIELDS(rows, columns)
};

// A command as a caller asks for it, at any frontend.
struct Command {
  std::vector<std::string> argv;
  std::string directory{kWorkspace};
  std::vector<std::string> variables;  // NAME=VALUE
  User user = User::user;
  uint64_t timeout_ms = 0;  // zero: none
  std::optional<TerminalSize> terminal;
  bool has_input = false;
  // argv starts with a shell, for which the image's own is put.
  bool in_shell = false;
  // Ask that shell, whose script is the last argument, for its final working directory.
  bool report_directory = false;
  // Also ask the kernel whether it refused packets that nothing else saw.
  bool watch_denials = false;
  // When it exits, all that it started is ended too.
  bool leaves_nothing = false;
  bool may_sudo = false;
  // It may start a login shell, which must find the same programs.
  bool keeps_path = false;
  CARREL_FIELDS(argv, directory, variables, user, timeout_ms, terminal, has_input, in_shell,
                report_directory, watch_denials, leaves_nothing, may_sudo, keeps_path)
};

// A script for the sandbox's shell, or that shell by itself.
Command shell_command(std::optional<std::string> script);

Result<> check_command(const Command& command);
// Its directory and variables.
Result<> check_process_settings(const Target& target);
Result<> check_path(std::string_view path);
// A path in a sandbox, made absolute against the workspace.
Result<std::string> sandbox_path(std::string_view path);

// The whole environment of a command. Nothing in it comes from the host.
std::vector<std::string> command_variables(const Command& command, const Environment& environment,
                                           const Image& image, const Boundary& boundary = {},
                                           std::span<const BundleState> bundles = {});

// How a command or a file call ended.
struct Exit {
  uint8_t code = 0;
  uint8_t signal = 0;
  bool timed_out = false;
  bool oom_killed = false;
  // The kernel killed a process for memory meanwhile, but it may not have been this command's.
  bool oom_kill_nearby = false;
  // The kernel refused packets, and does not say where they were to go.
  bool network_denied = false;
  uint64_t duration_ms = 0;
  // Empty unless it was asked for and the shell told it.
  std::string directory;
  // Why the program could not be executed, with code 126 or 127.
  std::optional<Error> not_executed;
  // Filled in by the daemon.
  Denials denials;
  CARREL_FIELDS(code, signal, timed_out, oom_killed, oom_kill_nearby, network_denied, duration_ms,
                directory, not_executed, denials)
};

inline constexpr int kStatusDenied = 123;
inline constexpr int kStatusTimedOut = 124;
inline constexpr int kStatusRefused = 125;
inline constexpr int kStatusNotExecutable = 126;
inline constexpr int kStatusNotFound = 127;

// The command's own status as a shell reports it, or 124 after a timeout.
int exit_code(const Exit& exit);

// What a caller must be told beyond the status, one sentence each.
std::vector<std::string> exit_remarks(const Exit& exit, const Command& command,
                                      const Limits& limits);

}  // namespace carrel
