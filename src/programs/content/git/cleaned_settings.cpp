#include "programs/content/git/cleaned_settings.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "model/policy/credentials.h"

namespace carrel::git {
namespace {

class SettingsCleaner {
 public:
  SettingsCleaner(const HostMount& mount, GitSurvey& survey) : mount_(mount), survey_(survey) {}

  void clean_repository(const std::string& git_folder) {
    const size_t before = survey_.cleaned_files.size();
    search(git_folder, 0);
    if (survey_.cleaned_files.size() > before) provide_overlay(git_folder);
  }

 private:
  // The folders of submodules and worktrees lie within, whether or not those are checked out.
  void search(const std::string& folder, size_t depth) {
    constexpr size_t kDeepest = 16;
    if (depth > kDeepest || !searched_.insert(folder).second) return;
    const bool is_git_folder = exists(folder + "/HEAD");
    for (const char* name : {"/config", "/config.worktree"}) {
      const std::string file = folder + name;
      // An empty text would take the file out.
      if (is_git_folder && may_have_credential(file, survey_))
        survey_.cleaned_files[file] =
            without_credentials(read_file(file, kLargestSettings).value_or("")) +
            "\n# Carrel has left a credential out. To push, allow @git:HOST/REPOSITORY.\n";
    }
    for (const std::string& name : folders_in(folder)) {
      if (!is_git_folder || name == "modules" || name == "worktrees")
        search(resolve_against(folder, name), depth + 1);
    }
  }

  void provide_overlay(const std::string& git_folder) {
    const bool is_inside = is_within(git_folder, mount_.source);
    if (is_inside && mount_.mode == MountMode::review) return;
    const auto holder = std::ranges::find_if(survey_.overlays, [&](const OverlayMount& each) {
      return is_within(git_folder, each.source);
    });
    if (holder != survey_.overlays.end()) {
      holder->has_masks = true;
      return;
    }
    struct stat status{};
    if (!is_inside || mount_.mode != MountMode::ro || ::stat(git_folder.c_str(), &status) != 0)
      return;
    const std::string path = path_within(git_folder, mount_.source);
    survey_.overlays.push_back({.kind = OverlayMount::Kind::read_only_git,
                                .source = git_folder,
                                .target = plain_path(concat(mount_.target, "/", path)),
                                .inode = status.st_ino,
                                .has_masks = true});
    if (!path.empty()) survey_.guards.push_back({.path = path, .origin = Guard::Origin::git});
  }

  const HostMount& mount_;
  GitSurvey& survey_;
  std::set<std::string> searched_;
};

}  // namespace

bool may_have_credential(const std::string& file, GitSurvey& survey) {
  survey.watched.push_back(file);
  const Result<std::string> text = read_file(file, kLargestSettings);
  return text ? has_credential(*text) : exists(file);
}

void clean_git_settings(const HostMount& mount, std::span<const std::string> git_folders,
                        GitSurvey& survey) {
  SettingsCleaner cleaner(mount, survey);
  for (const std::string& folder : git_folders) cleaner.clean_repository(folder);
}

}  // namespace carrel::git
