#include "model/environment/start_point.h"

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"

namespace carrel {

std::string StartPoint::resolve(std::string_view path) const {
  return path == kStartDirectory ? directory : resolve_against(directory, path);
}

std::string start_directory(const Environment& environment, const Image& image,
                            std::span<const HostMount> mounts) {
  if (!environment.directory.empty()) return environment.directory;
  if (const HostMount* project = project_among(mounts)) return project->target;
  const bool has_workspace = std::ranges::any_of(
      mounts, [](const HostMount& mount) { return is_within(mount.target, kWorkspace); });
  if (has_workspace || !image.settings || image.settings->directory.empty())
    return std::string(kWorkspace);
  return image.settings->directory;
}

Result<Account> start_user(const Environment& environment, const Image& image,
                           const std::string& labelled) {
  const ImageSettings none;
  const ImageSettings& settings = image.settings ? *image.settings : none;
  const std::string& wanted = !environment.user.empty() ? environment.user
                              : labelled.empty()        ? settings.user
                                                        : labelled;
  if (wanted.empty() || (wanted == default_account().name && !image.settings))
    return default_account();
  if (environment.remote())
    return fail(Code::unenforceable, "on another machine, commands can start only as 'user'",
                "remove `user` from the environment");
  Result<Account> account = find_account(wanted, settings.passwd, settings.groups);
  if (!account)
    return fail(Code::invalid_environment,
                concat(environment.user.empty() ? "the image's USER" : "the environment's user",
                       ": ", account.error().message),
                R"(name one of the image's accounts in the environment, or user = "user")");
  for (const std::string& each : image.variables) {
    if (wanted == settings.user && each.starts_with("HOME=")) account->home = each.substr(5);
  }
  return account;
}

}  // namespace carrel
