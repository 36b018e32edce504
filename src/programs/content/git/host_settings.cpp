#include "programs/content/git/host_settings.h"

#include <algorithm>

#include "lib/base/system.h"
#include "overlays/entry.h"

namespace carrel::git {

std::string last_value(std::span<const Setting> settings, std::string_view key) {
  const auto found = std::ranges::find(settings.rbegin(), settings.rend(), key, &Setting::key);
  return found != settings.rend() ? found->value : "";
}

std::string in_home(const std::string& path) {
  return path.starts_with("~/") ? environment_variable("HOME").value_or("") + path.substr(1) : path;
}

Result<std::vector<Setting>> settings_in(const std::string& git_folder) {
  constexpr std::string_view kAction = "read git's settings";
  if (git_folder.empty()) {
    CARREL_TRY(const auto config, make<Config>(kAction, ::git_config_open_default));
    return settings_of(config.get());
  }
  CARREL_TRY(const auto repository,
             make<Repository>(kAction, ::git_repository_open_bare, git_folder.c_str()));
  CARREL_TRY(const auto config, make<Config>(kAction, ::git_repository_config, repository.get()));
  const std::string own = git_folder + "/config.worktree";
  if (overlays::entry_at(own).is_file())
    ::git_config_add_file_ondisk(config.get(), own.c_str(), GIT_CONFIG_LEVEL_APP, nullptr, 0);
  std::vector<Setting> settings = settings_of(config.get());
  CARREL_CHECK(check_format(settings));
  // The library lists its files from the strongest to the weakest.
  for (Setting& each : settings) {
    const auto strongest = make<Owned<git_config_entry, git_config_entry_free>>(
        kAction, ::git_config_get_entry, config.get(), each.key.c_str());
    if (strongest && (*strongest)->value != nullptr && !each.key.starts_with("include"))
      each.value = (*strongest)->value;
  }
  return settings;
}

}  // namespace carrel::git
