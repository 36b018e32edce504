#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "model/environment/bundle.h"
#include "model/environment/sandbox_paths.h"
#include "model/environment/start_point.h"

namespace carrel {

// The variable that holds a copy of PATH. A login shell uses it to restore the entries that the
// image's /etc/profile drops.
inline constexpr std::string_view kSavedPath = "CARREL_PATH";
// `su -` drops the variable, and the image's own sudo would not work.
inline constexpr std::string_view kLoginScript = "PATH=${CARREL_PATH:-/run/carrel/sudo:$PATH}\n";
inline constexpr std::string_view kLoginScriptFile = "/etc/profile.d/00-carrel-path.sh";
// On `host`, this file gives npm a place for global installs that needs no root.
inline constexpr std::string_view kNpmSettings = "/etc/carrel/npmrc";
inline constexpr std::string_view kUserPrefix = "/home/user/.local";
// The default user's lines of /etc/passwd, without the shell that ends it, and of /etc/group.
inline constexpr std::string_view kUserPasswdStart = "user:x:1000:1000:user:/home/user:";
inline constexpr std::string_view kUserGroupLine = "user:x:1000:";
inline constexpr std::string_view kSystemPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
// MAX_ARG_STRLEN, less the terminator.
inline constexpr size_t kLongestArgument = (size_t{128} << 10U) - 1;

// `user` is the sandbox's own user, whom an image or an environment may have chosen.
enum class User : uint8_t { user, root, last = root };
Result<User> parse_user(std::string_view name);
std::string_view home_of(User user);

// A terminal's size in characters.
struct TerminalSize {
  uint16_t rows = 24;
  uint16_t columns = 80;
  CARREL_FIELDS(rows, columns)
};

// A command as a caller asks for it, at any frontend.
struct Command {
  std::vector<std::string> argv;
  std::string directory{kStartDirectory};
  std::vector<std::string> variables;  // NAME=VALUE
  User user = User::user;
  uint64_t timeout_ms = 0;  // zero: none
  std::optional<TerminalSize> terminal;
  bool has_input = false;
  // argv[0] is a shell, and is replaced by the image's own shell.
  bool in_shell = false;
  // Ask the shell for its final working directory. The script must be the last argument.
  bool report_directory = false;
  // Also ask the kernel whether it refused packets, which no other denial check sees.
  bool watch_denials = false;
  // When the command exits, every process that it started is ended too.
  bool leaves_nothing = false;
  bool may_sudo = false;
  // The directory is the sandbox's own, and is made if it is missing.
  bool makes_directory = false;
  // If set, standard output and error go to this new file.
  std::string output_file;
  CARREL_FIELDS(argv, directory, variables, user, timeout_ms, terminal, has_input, in_shell,
                report_directory, watch_denials, leaves_nothing, may_sudo, makes_directory,
                output_file)
};

// Returns a command that runs `script` in the sandbox's shell, or the bare shell if there is no
// script.
Command shell_command(std::optional<std::string> script);

Result<> check_command(const Command& command);
// Checks the target's directory and variables.
Result<> check_process_settings(const Target& target);
Result<> check_path(std::string_view path);
// Checks a path in a sandbox, and resolves a relative one against /workspace.
Result<std::string> sandbox_path(std::string_view path);

// Returns all of a command's environment variables, as NAME=VALUE. Only the boundary's come from
// the host.
std::vector<std::string> command_variables(const Command& command, const Environment& environment,
                                           const Image& image, const Boundary& boundary = {},
                                           std::span<const BundleState> bundles = {},
                                           const Account& user = default_account());

// How a command or a file call ended.
struct Exit {
  uint8_t code = 0;
  uint8_t signal = 0;
  bool timed_out = false;
  bool oom_killed = false;
  // The kernel killed a process for lack of memory while the command ran, but the process may have
  // belonged to another command.
  bool oom_kill_nearby = false;
  // Set by the daemon if its watchdog killed a process of the sandbox during the call. It completes
  // "because".
  std::string killed_because;
  // The kernel refused packets. It does not report their destination.
  bool network_denied = false;
  bool namespace_refused = false;
  uint64_t duration_ms = 0;
  // The shell's final working directory. Empty unless `report_directory` was set and the shell
  // reported it.
  std::string directory;
  // Why the program could not be executed. `code` is then 126 or 127.
  std::optional<Error> not_executed;
  // Filled in by the daemon.
  Denials denials;
  CARREL_FIELDS(code, signal, timed_out, oom_killed, oom_kill_nearby, killed_because,
                network_denied, namespace_refused, duration_ms, directory, not_executed, denials)
};

inline constexpr int kStatusDenied = 123;
inline constexpr int kStatusTimedOut = 124;
inline constexpr int kStatusRefused = 125;
inline constexpr int kStatusNotExecutable = 126;
inline constexpr int kStatusNotFound = 127;

// The command's own status as a shell reports it, or 124 after a timeout.
int exit_code(const Exit& exit);

// Returns what a caller must be told besides the exit status, one sentence per entry.
std::vector<std::string> exit_remarks(const Exit& exit, const Command& command,
                                      const Limits& limits);

}  // namespace carrel
