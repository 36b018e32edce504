#include "programs/content/git/secret_files.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <map>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "model/policy/credentials.h"
#include "overlays/entry.h"
#include "programs/content/git/cleaned_settings.h"
#include "programs/content/git/library.h"

namespace carrel::git {
namespace {

constexpr size_t kMostFoldersWithSecrets = 100'000;
constexpr size_t kMostSecretFiles = 1000;
constexpr auto kNotSearched =
    std::to_array<std::string_view>({".git", "node_modules", "site-packages", "__pycache__"});
constexpr auto kLikelyNames = std::to_array<std::string_view>({".env", ".env.local"});

class SecretSearch {
 public:
  SecretSearch(const HostMount& mount, GitSurvey& survey) : mount_(mount), survey_(survey) {}

  Result<std::vector<std::string>> run() {
    std::deque<std::string> ahead{""};
    for (size_t count = 0; !ahead.empty(); ahead.pop_front()) {
      if (++count > kMostFoldersWithSecrets || survey_.masks.size() > kMostSecretFiles)
        return fail(
            Code::too_large,
            concat(quote(mount_.source), " has over ", kMostFoldersWithSecrets, " folders or ",
                   kMostSecretFiles, " .env files, which is too many to look for secrets in"),
            "use --mount, which hides nothing by itself");
      search(ahead.front(), ahead);
    }
    std::ranges::sort(survey_.masks);
    std::ranges::sort(survey_.guards, {}, &Guard::path);
    return std::move(git_folders_);
  }

 private:
  std::string on_host(const std::string& path) const {
    return plain_path(concat(mount_.source, "/", path));
  }

  // Ignore rules do not decide this, and nor does the index alone where the sandbox can write it.
  bool is_in_git(const std::string& path) {
    const std::string file = on_host(path);
    const std::optional<Location> location = repository_around(parent_of(file));
    if (!location || !is_within(location->work_tree, mount_.source)) return false;
    const std::string index_file = location->git_folder + "/index";
    if (!indexes_.contains(index_file)) {
      indexes_.emplace(index_file,
                       make<Index>("read the index", ::git_index_open, index_file.c_str()));
      survey_.watched.push_back(index_file);
    }
    const Result<Index>& index = indexes_.at(index_file);
    const git_index_entry* entry =
        index ? ::git_index_get_bypath(index->get(), path_within(file, location->work_tree).c_str(),
                                       0)
              : nullptr;
    if (entry == nullptr || mount_.mode == MountMode::review) return entry != nullptr;
    survey_.watched.push_back(file);
    git_oid content{};
    return ::git_odb_hashfile(&content, file.c_str(), GIT_OBJECT_BLOB) == 0 &&
           ::git_oid_equal(&content, &entry->id) != 0;
  }

  bool holds_secrets(const std::string& path, const std::string& name) {
    const bool is_settings = is_settings_path(path);
    if (!is_settings && !is_secret_file_name(name)) return false;
    std::error_code ignored;
    // A virtualenv is often called .env.
    if (!std::filesystem::is_regular_file(on_host(path), ignored)) return false;
    return (is_settings ? may_have_credential(on_host(path), survey_) : !is_unfilled(path)) &&
           !is_in_git(path);
  }

  // Where the sandbox writes the real files, it must be able to read its own copy of a template.
  bool is_unfilled(const std::string& path) {
    if (mount_.mode == MountMode::review) return false;
    survey_.watched.push_back(on_host(path));
    const Result<std::string> text = read_file(on_host(path), kLargestSettings);
    const auto is_its_template = [&](std::string_view ending) {
      const std::string file = concat(parent_of(on_host(path)), "/.env.", ending);
      std::error_code ignored;
      return std::filesystem::is_regular_file(std::filesystem::symlink_status(file, ignored)) &&
             read_file(file, kLargestSettings).value_or("") == *text;
    };
    return text && (text->empty() || std::ranges::any_of(kTemplateEndings, is_its_template));
  }

  void hide(const std::string& path) {
    survey_.guards.push_back({path, true, Guard::Origin::secret});
    survey_.masks.push_back(path);
  }

  void search(const std::string& folder, std::deque<std::string>& ahead) {
    survey_.searched.push_back(on_host(folder));
    bool takes_env_files = folder.empty();
    std::set<std::string_view> unused(kLikelyNames.begin(), kLikelyNames.end());
    std::error_code error;
    for (std::filesystem::directory_iterator each(on_host(folder), error), end;
         !error && each != end; each.increment(error)) {
      const std::string name = each->path().filename();
      const std::string path = overlays::child_path(folder, name);
      unused.erase(name);
      takes_env_files = takes_env_files || name.starts_with(".env");
      std::error_code ignored;
      if (!each->is_symlink(ignored) && each->is_directory(ignored)) {
        if (std::ranges::count(kNotSearched, name) == 0) ahead.push_back(path);
      } else if (holds_secrets(path, name)) {
        hide(path);
      }
      if (const auto location = name == ".git" ? repository_at(on_host(folder)) : std::nullopt)
        git_folders_.push_back(location->common_folder);
    }
    // The user may make one of these while the sandbox runs.
    for (const std::string_view name : takes_env_files ? unused : std::set<std::string_view>())
      survey_.masks.push_back(overlays::child_path(folder, name));
  }

  const HostMount& mount_;
  GitSurvey& survey_;
  std::vector<std::string> git_folders_;
  std::map<std::string, Result<Index>> indexes_;
};

}  // namespace

Result<std::vector<std::string>> find_secret_files(const HostMount& mount, GitSurvey& survey) {
  return SecretSearch(mount, survey).run();
}

}  // namespace carrel::git
