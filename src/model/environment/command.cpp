#include "model/environment/command.h"

#include <csignal>

#include <algorithm>
#include <climits>

#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/client_settings.h"
#include "model/environment/tool_defaults.h"

namespace carrel {
namespace {

// Lets npm, pip, Cargo and Go install programs without root, in places that are on PATH.
void allow_own_installs(Variables& variables, const Image& image, bool is_root) {
  variables.emplace("PIP_BREAK_SYSTEM_PACKAGES", "1");
  if (is_root) return;
  const std::string& home = variables["HOME"];
  variables["PATH"].insert(0, concat(home, "/.local/bin:", home, "/.cargo/bin:", home, "/go/bin:"));
  // nvm refuses to work beside NPM_CONFIG_PREFIX. An image may have a global npmrc of its own.
  if (image.on_host) {
    variables.emplace("NPM_CONFIG_GLOBALCONFIG", kNpmSettings);
  } else if (!variables.contains("NVM_DIR") && !variables.contains("npm_config_prefix")) {
    variables.emplace("NPM_CONFIG_PREFIX", home + "/.local");
  }
}

std::string with_image_variables(std::string_view text, const Variables& variables) {
  constexpr std::string_view kOpening = "${containerEnv:";
  std::string result;
  for (size_t start = 0; (start = text.find(kOpening)) != std::string_view::npos &&
                         result.size() <= kLongestArgument;) {
    const size_t end = text.find('}', start);
    if (end == std::string_view::npos) break;
    const std::string_view inside =
        text.substr(start + kOpening.size(), end - start - kOpening.size());
    const size_t colon = std::min(inside.find(':'), inside.size());
    const auto found = variables.find(std::string(inside.substr(0, colon)));
    result += text.substr(0, start);
    result += found != variables.end() ? std::string_view(found->second)
                                       : inside.substr(std::min(colon + 1, inside.size()));
    text.remove_prefix(end + 1);
  }
  return result += text;
}

}  // namespace

Result<User> parse_user(std::string_view name) {
  if (name == "user" || name == "1000") return User::user;
  if (name == "root" || name == "0") return User::root;
  return fail(Code::invalid_request, concat("there is no user ", quote(name), " in a sandbox"),
              "use 'user' or 'root'");
}

std::string_view home_of(User user) { return user == User::root ? "/root" : "/home/user"; }

Result<> check_path(std::string_view path) {
  if (path.empty()) return fail(Code::invalid_request, "the path is empty", "give a path");
  if (path.find('\0') != std::string_view::npos) {
    return fail(Code::invalid_request, concat("the path ", quote(path), " has a NUL character"),
                "no file name can hold one; remove it");
  }
  if (path.size() >= PATH_MAX) {
    return fail(Code::too_large, "the path is over the limit of 4095 bytes", "use a shorter one");
  }
  return {};
}

Result<std::string> sandbox_path(std::string_view path) {
  CARREL_CHECK(check_path(path));
  return resolve_against(kWorkspace, path);
}

Command shell_command(std::optional<std::string> script) {
  Command command;
  command.argv = {"bash"};
  if (script) command.argv.insert(command.argv.end(), {"-c", "--", std::move(*script)});
  command.in_shell = true;
  return command;
}

Result<> check_command(const Command& command) {
  if (command.argv.empty() || command.argv.front().empty()) {
    return fail(Code::invalid_request, "there is no command to run",
                "put it after --, as in: carrel exec -- ls -l");
  }
  // No kernel takes more, with a pointer to each, and a request to the guest could not carry it.
  constexpr size_t kLargestCommand = size_t{6} << 20U;
  size_t size = 0;
  for (const auto* texts : {&command.argv, &command.variables}) {
    for (const std::string& text : *texts) size += text.size() + 1 + sizeof(char*);
  }
  if (size > kLargestCommand) {
    return fail(Code::too_large, "the arguments and variables are over the limit of 6 MiB together",
                "pass them on standard input or in a file");
  }
  for (const std::string& argument : command.argv) {
    if (argument.find('\0') != std::string::npos) {
      return fail(Code::invalid_request, "the command has a NUL character",
                  R"(no argument can hold one; have printf '\0' produce it)");
    }
    if (argument.size() > kLongestArgument) {
      return fail(Code::too_large, "an argument is over the limit of 128 KiB",
                  "pass it on standard input or in a file");
    }
  }
  for (const std::string_view variable : command.variables) {
    const size_t equals = variable.find('=');
    if (equals == std::string_view::npos) {
      return fail(Code::invalid_request, concat("the variable ", quote(variable), " has no value"),
                  "write NAME=VALUE; nothing is taken from your own environment");
    }
    CARREL_CHECK(check_variable(variable.substr(0, equals), variable.substr(equals + 1)));
  }
  return check_path(command.directory);
}

Result<> check_process_settings(const Target& target) {
  return check_command(
      {.argv = {"true"}, .directory = target.directory, .variables = target.variables});
}

std::vector<std::string> command_variables(const Command& command, const Environment& environment,
                                           const Image& image, const Boundary& boundary,
                                           std::span<const BundleState> bundles,
                                           const Account& user) {
  Variables merged{
      {"LANG", "C.UTF-8"},
      {"PATH", std::string(kSystemPath)},
      {"SHELL", concat("/bin/", image.shell())},
  };
  const auto take = [&merged](const std::vector<std::string>& assignments) {
    for (const std::string& assignment : assignments) {
      const size_t equals = assignment.find('=');
      merged[assignment.substr(0, equals)] = assignment.substr(equals + 1);
    }
  };
  take(image.variables);
  for (const auto& [name, value] : boundary.variables) merged[name] = value;
  // The image's HOME, USER and LOGNAME describe the image's own user, who may not be this one.
  const bool is_other = command.user == User::root && user.id != 0;
  const std::string home = is_other ? std::string(home_of(User::root)) : user.home;
  merged["HOME"] = home;
  merged["USER"] = merged["LOGNAME"] = is_other ? "root" : user.name;
  if (!environment.is_rented()) allow_own_installs(merged, image, is_other || user.id == 0);
  if (command.terminal) merged["TERM"] = "xterm-256color";
  // `git status` would otherwise rewrite its index, which a read-only mount denies, and which in an
  // overlay would cover the host's index from then on.
  if (!boundary.mounts.empty()) merged["GIT_OPTIONAL_LOCKS"] = "0";
  if (!boundary.git.config.empty()) merged.emplace("GIT_CONFIG_SYSTEM", kGitConfigFile);
  if (has_mount(boundary.mounts, MountMode::ro)) {
    for (const auto& [name, path] : cache_variables())
      merged.emplace(name, concat(home, path.substr(1)));
  }
  add_client_variables(merged, boundary, image.on_host);
  const Variables of_image = environment.is_devcontainer ? merged : Variables();
  for (const auto& [name, value] : environment.variables)
    merged[name] = environment.is_devcontainer ? with_image_variables(value, of_image) : value;
  std::string first = command.may_sudo ? concat(kSudoFolder, ":") : "";
  for (const BundleState& each : bundles) {
    if (each.content && each.content->has_programs) first += concat(each.folder(), "/bin:");
  }
  merged["PATH"] = concat(first, merged["PATH"], ":", kOwnPrograms);
  take(command.variables);
  // npm reads its variables in either letter case, and picks unpredictably if both are set. So a
  // default is left out if its lower-case form is set.
  for (const auto& [name, value] : no_telemetry_variables()) {
    if (!merged.contains(lower_case(name))) merged.emplace(name, value);
  }
  // The host image's /etc/profile is Carrel's own and leaves PATH alone, so it needs no saved copy.
  if (!image.on_host || environment.is_rented()) merged[std::string(kSavedPath)] = merged["PATH"];

  std::vector<std::string> variables;
  variables.reserve(merged.size());
  for (const auto& [name, value] : merged) variables.push_back(concat(name, "=", value));
  return variables;
}

int exit_code(const Exit& exit) {
  if (exit.timed_out) return kStatusTimedOut;
  return exit.signal != 0 ? 128 + exit.signal : exit.code;
}

std::vector<std::string> exit_remarks(const Exit& exit, const Command& command,
                                      const Limits& limits) {
  std::vector<std::string> remarks;
  if (exit.not_executed) {
    remarks.push_back(concat(code_name(exit.not_executed->code), ": ", exit.not_executed->message));
    if (!exit.not_executed->hint.empty()) remarks.push_back("hint: " + exit.not_executed->hint);
  }
  if (exit.timed_out) {
    const std::chrono::milliseconds limit(command.timeout_ms);
    remarks.push_back(concat("timed_out: the command and all that it started were ended after ",
                             format_duration(limit)));
  } else if (exit.signal != 0) {
    remarks.push_back(concat("the command was ended by ", signal_name(exit.signal)));
  }
  if (exit_code(exit) == 128 + SIGXFSZ)
    remarks.emplace_back(
        "hint: a file has met its size limit; a sandbox that was filling the disk has one until it "
        "has deleted what it wrote");
  if (!exit.killed_because.empty()) {
    remarks.push_back(concat(exit.oom_killed ? "oom_killed" : "note",
                             ": a process of the sandbox was killed because ",
                             exit.killed_because));
  } else if (exit.oom_killed) {
    remarks.push_back(concat(
        "oom_killed: the sandbox ran out of memory and the kernel killed a process",
        limits.memory_bytes ? concat(" (limits.memory is ", format_size(*limits.memory_bytes), ")")
                            : ""));
    remarks.emplace_back("hint: files in /dev/shm and /run count as memory too");
  }
  if (exit.namespace_refused && exit_code(exit) != 0)
    remarks.emplace_back(
        "note: a program tried to make a namespace, which Carrel refuses, so bubblewrap, Docker "
        "and "
        "a browser's own sandbox do not run here (start Chromium with --no-sandbox)");
  if (exit.oom_kill_nearby) {
    remarks.emplace_back(
        "note: the sandbox ran out of memory meanwhile, and the kernel killed a process, which may "
        "have been another command's");
  }
  std::ranges::move(exit.denials.remarks(), std::back_inserter(remarks));
  return remarks;
}

}  // namespace carrel
