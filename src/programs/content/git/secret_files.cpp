#include "programs/content/git/secret_files.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <map>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "model/policy/toolchains.h"
#include "overlays/entry.h"
#include "programs/content/git/library.h"

namespace carrel::git {
namespace {

constexpr size_t kMostFoldersWithSecrets = 100'000;
constexpr size_t kMostSecretFiles = 1000;
constexpr auto kNotSearched =
    std::to_array<std::string_view>({".git", "node_modules", "site-packages", "__pycache__"});
constexpr auto kCredentialFiles = std::to_array<std::string_view>({".netrc", ".git-credentials"});
constexpr auto kSettingsFiles = std::to_array<std::string_view>(
    {"/.npmrc", "/.yarnrc", "/.yarnrc.yml", "/.pypirc", "/pip.conf", "/uv.toml", "/.cargo/config",
     "/.cargo/config.toml", "/.cargo/credentials", "/.cargo/credentials.toml"});
constexpr auto kLikelyNames = std::to_array<std::string_view>({".env", ".env.local"});

class SecretSearch {
 public:
  SecretSearch(const HostMount& mount, GitSurvey& survey) : mount_(mount), survey_(survey) {}

  Result<> run() {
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
    if (!unhidden_.empty())
      return fail(Code::invalid_request,
                  concat(quote(unhidden_),
                         " has a token or a password, which cannot be hidden under --live or in a "
                         "linked worktree"),
                  "take it out, as with `git remote set-url`, and let a credential helper keep it; "
                  "or use --mount, which hides nothing by itself");
    std::ranges::sort(survey_.masks);
    std::ranges::sort(survey_.guards, {}, &Guard::path);
    return {};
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
    const std::string whole = "/" + path;
    const bool is_settings =
        std::ranges::any_of(kSettingsFiles, [&](auto end) { return whole.ends_with(end); });
    if (!is_settings && !is_env_file_name(name) && std::ranges::count(kCredentialFiles, name) == 0)
      return false;
    std::error_code ignored;
    // A virtualenv is often called .env.
    if (!std::filesystem::is_regular_file(on_host(path), ignored)) return false;
    return (!is_settings || may_have_credential(on_host(path))) && !is_in_git(path);
  }

  bool may_have_credential(const std::string& file) {
    survey_.watched.push_back(file);
    const Result<std::string> text = read_file(file, size_t{1} << 20U);
    return text ? has_credential(*text) : exists(file);
  }

  void hide(const std::string& path) {
    survey_.guards.push_back({path, true, Guard::Origin::secret});
    survey_.masks.push_back(path);
  }

  // Git does without its settings, but only a private copy's own layer can leave them out.
  void search_git_settings(const std::string& work_tree) {
    const std::optional<Location> location = repository_at(work_tree);
    const std::string file = location ? location->common_folder + "/config" : "";
    if (!location || !may_have_credential(file)) return;
    if (mount_.mode != MountMode::review || !is_within(file, mount_.source)) {
      unhidden_ = file;
    } else if (std::ranges::count(survey_.masks, path_within(file, mount_.source)) == 0) {
      hide(path_within(file, mount_.source));
    }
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
      if (name == ".git") search_git_settings(on_host(folder));
    }
    // The user may make one of these while the sandbox runs.
    for (const std::string_view name : takes_env_files ? unused : std::set<std::string_view>())
      survey_.masks.push_back(overlays::child_path(folder, name));
  }

  const HostMount& mount_;
  GitSurvey& survey_;
  std::string unhidden_;
  std::map<std::string, Result<Index>> indexes_;
};

}  // namespace

Result<> find_secret_files(const HostMount& mount, GitSurvey& survey) {
  return SecretSearch(mount, survey).run();
}

}  // namespace carrel::git
