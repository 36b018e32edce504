#include "programs/content/git/shared_settings.h"

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/changes/git_settings.h"
#include "programs/content/git/host_settings.h"

namespace carrel::git {
namespace {

std::string config_line(std::string_view key, std::string_view value) {
  std::string quoted;
  for (const char letter : value)
    quoted.append(letter == '"' || letter == '\\' ? 1 : 0, '\\') += letter;
  const size_t dot = key.find('.');
  return concat("[", key.substr(0, dot), "]\n\t", key.substr(dot + 1), " = \"", quoted, "\"\n");
}

}  // namespace

void share_settings(const std::optional<Location>& location, GitSurvey& survey) {
  const std::string home = environment_variable("HOME").value_or("");
  const std::string xdg =
      environment_variable("XDG_CONFIG_HOME").value_or(home + "/.config") + "/git/";
  auto settings = settings_in(location ? location->git_folder : "");
  if (!settings) settings = settings_in("");
  const std::vector<Setting> all = settings.value_or(std::vector<Setting>());
  // The owner and the inode that the host's index has for a file are not what a sandbox sees, and
  // git would read every file again because of them.
  std::string& config = survey.settings.config;
  config = config_line("include.path", "/etc/gitconfig") +
           config_line("core.checkStat", "minimal") +
           config_line("core.excludesFile", kGitIgnoreFile);
  for (const Setting& each : all) {
    if (is_shared_git_setting(each.key) && !has_control_character(each.value))
      config += config_line(each.key, each.value);
  }
  // A repository's own settings may be a sandbox's, and could name any file of the host.
  const std::string named =
      last_value(settings_in("").value_or(std::vector<Setting>()), "core.excludesfile");
  const std::string ignore = named.empty() ? xdg + "ignore" : in_home(named);
  survey.settings.ignore = read_file(ignore, size_t{64} << 10U).value_or("");
  survey.watched.insert(survey.watched.end(), {home + "/.gitconfig", xdg + "config", ignore});
}

}  // namespace carrel::git
