#include "programs/carrel/target.h"

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/conversation/conversation.h"
#include "model/environment/command.h"
#include "model/plan/machine.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/project.h"

namespace carrel::cli {
namespace {

Result<Addition> mount_from(const std::string& flag) {
  CARREL_TRY(HostMount mount, parse_mount_flag(flag));
  if (uses_server() && !mount.source.starts_with('/'))
    return fail(Code::invalid_request,
                concat("the source ", quote(mount.source),
                       " is relative, and a server mounts its own files, not this machine's"),
                "give an absolute path on the server, or use `carrel cp`");
  mount.source = expand_home(mount.source);
  if (!mount.source.starts_with('/')) {
    CARREL_TRY(const std::string here, absolute_path("."));
    mount.source = resolve_against(here, mount.source);
  }
  // Symbolic links are left for the daemon to check. A path with ".." is not simplified, because
  // the ".." may follow a link.
  if (std::ranges::count(split(mount.source, '/'), "..") == 0)
    mount.source = plain_path(mount.source);
  return Addition{Addition::Kind::mount, mount.target, mount.source, mount.mode};
}

Result<Addition> mcp_config_from(const std::string& given) {
  Result<std::string> text = read_file(given, kLargestMcpConfig);
  if (!text)
    return fail(Code::invalid_request, "--mcp-config: " + text.error().message,
                "name a .mcp.json of up to 256 KiB");
  CARREL_TRY(const std::string folder, absolute_path(parent_of(given)));
  const std::string path = resolve_against(folder, name_of(given));
  // A repository's link could lead to a file of the user's that has tokens.
  if (const auto real = absolute_path(path);
      real && !is_within(*real, folder) && !is_within(path, "/dev") && !is_within(path, "/proc"))
    return fail(Code::invalid_request,
                concat(quote(given), " is a link that leads out of its folder"),
                "name that file itself");
  return Addition{Addition::Kind::mcp_config, path, std::move(*text)};
}

Result<EnvironmentChoice> choose_environment(const std::string& given) {
  // Tell a name from a path by spelling alone, so that a file in a cloned repository cannot take
  // the place of a stored environment.
  if (is_environment_name(given) && given != "devcontainer.json") return given;
  return read_environment_file(given);
}

}  // namespace

Result<EnvironmentFile> read_environment_file(const std::string& given) {
  auto text = read_file(given, kLargestEnvironmentFile);
  if (!text) {
    if (text.error().code == Code::too_large) return environment_file_too_large(given);
    return fail(Code::invalid_environment, text.error().message,
                given.contains('=') ? "to set a variable, use --env"
                                    : "give the path of a TOML file or a devcontainer.json; -e "
                                      "also takes a stored environment's name");
  }
  CARREL_TRY(std::string path, absolute_path(given));
  // Its folder gets mounted, so a link in a repository must not choose that.
  if (is_devcontainer_file(given) || is_devcontainer_file(path)) {
    CARREL_TRY(const std::string here, absolute_path("."));
    if (path != plain_path(resolve_against(here, given)) && !is_devcontainer_file(given))
      return fail(Code::invalid_environment,
                  concat(quote(given), " is a link to a devcontainer.json"),
                  "name that file itself");
    path = plain_path(resolve_against(here, given));
  }
  return EnvironmentFile{std::move(path), std::move(*text)};
}

Result<Target> choose_target(const Options& options, std::optional<std::string> conversation) {
  if (conversation) CARREL_CHECK(ConversationId::parse(*conversation));
  Target target{.conversation = std::move(conversation), .interactive = options.interactive};
  for (const std::string& flag : options.mounts) {
    CARREL_TRY(target.additions.emplace_back(), mount_from(flag));
  }
  for (const std::string& host : options.allowed_hosts)
    target.additions.push_back({Addition::Kind::host, host});
  for (const std::string& pattern : options.quiet_denials)
    target.additions.push_back({Addition::Kind::quiet, pattern});
  target.directory = options.directory.value_or(target.directory);
  target.variables = options.variables;
  CARREL_CHECK(check_process_settings(target));
  CARREL_CHECK(add_project(options, target));
  for (const std::string& file : options.mcp_configs) {
    CARREL_TRY(target.additions.emplace_back(), mcp_config_from(file));
  }
  const auto given = options.environment ? options.environment : environment_variable("CARREL_ENV");
  if (given) {
    CARREL_TRY(target.environment, choose_environment(*given));
  }
  return target;
}

}  // namespace carrel::cli
