// Finds the repositories in a mount's source, and decides what each needs.
#include <fcntl.h>

#include <set>

#include <deque>
#include <filesystem>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "overlays/entry.h"
#include "programs/content/calls.h"
#include "programs/content/git/cleaned_settings.h"
#include "programs/content/git/host_settings.h"
#include "programs/content/git/library.h"
#include "programs/content/git/secret_files.h"
#include "programs/content/git/shared_settings.h"
#include "protocol/codec.h"

namespace carrel::git {
namespace {

using overlays::entry_at;
using Kind = OverlayMount::Kind;

constexpr size_t kDeepestSearch = 3;
constexpr size_t kMostSearchedEntries = 50'000;
constexpr size_t kMostOverlays = 256;

bool is_git_folder(const std::string& path) {
  return entry_at(path + "/HEAD").is_file() && exists(path + "/objects/.") &&
         exists(path + "/refs/.");
}

class Surveyor {
 public:
  explicit Surveyor(const HostMount& mount) : mount_(mount) {}

  Result<GitSurvey> run() {
    const std::string own = mount_.source + "/.git";
    survey_.watched.push_back(own);
    const std::optional<Location> top = repository_at(mount_.source);
    share_settings(top ? top : repository_around(mount_.source), survey_);
    if (top && !is_within(top->common_folder, mount_.source)) bring_in(*top);
    if (top && is_within(top->common_folder, mount_.source)) link_inner_worktrees(*top);
    const bool is_bare = !entry_at(own).exists() && is_git_folder(mount_.source);
    if (top || is_bare) git_folders_.push_back(top ? top->common_folder : mount_.source);
    if (is_guarded() && is_bare) {
      add_overlay(Kind::git, mount_.source, {});
    } else if (is_guarded()) {
      entry_at(own).exists() ? guard_repository(mount_.source)
                             : add_overlay(Kind::git, own, mount_.source);
    }
    is_stray_ = true;
    if (!is_bare && (is_guarded() || mount_.is_project || (!top && mount_.protects_git))) search();
    if (mount_.is_project) {
      CARREL_TRY(const auto deeper, find_secret_files(mount_, survey_));
      git_folders_.insert(git_folders_.end(), deeper.begin(), deeper.end());
    }
    if (top) find_unabsorbed_submodules(mount_.source);
    if (mount_.protects_git) clean_git_settings(mount_, git_folders_, survey_);
    if (survey_.overlays.size() > kMostOverlays)
      return fail(
          Code::too_large,
          concat(quote(mount_.source), " holds over ", kMostOverlays, " repositories to guard"),
          "mount fewer, use :review, or give the mount protect_git = false");
    std::ranges::stable_sort(survey_.overlays, {}, &OverlayMount::target);
    return std::move(survey_);
  }

 private:
  bool is_guarded() const { return mount_.mode == MountMode::rw && mount_.protects_git; }
  std::string target_of(const std::string& path) const {
    return plain_path(concat(mount_.target, "/", path_within(path, mount_.source)));
  }
  bool has_overlay_on(const std::string& path) const {
    return std::ranges::any_of(
        survey_.overlays, [&](const OverlayMount& each) { return is_within(path, each.source); });
  }

  void add_overlay(Kind kind, const std::string& path, const std::string& work_tree) {
    const overlays::Entry entry = entry_at(path);
    if (entry.exists() && !entry.is_folder()) return add_guard(path);
    if (has_overlay_on(path)) return;
    if (!entry.exists()) survey_.watched.push_back(path);
    survey_.overlays.push_back(
        {kind, path, target_of(path), work_tree, "", entry.inode, is_stray_});
  }

  void add_guard(const std::string& path) {
    if (!is_within(path, mount_.source) || path == mount_.source || has_overlay_on(path)) return;
    // A guard on a worktree that the sandbox has just made would keep it from removing that again.
    if (!is_stray_)
      survey_.guards.push_back(
          {.path = path_within(path, mount_.source), .origin = Guard::Origin::git});
  }

  // A linked worktree or a submodule has its git folder elsewhere. That folder must name the source
  // in return, since a sandbox could have written the source's .git.
  void bring_in(const Location& top) {
    const std::string own = mount_.source + "/.git";
    const bool is_worktree = parent_of(top.git_folder) == top.common_folder + "/worktrees";
    const std::string back =
        is_worktree ? parent_of(trim(read_file(top.git_folder + "/gitdir").value_or("")))
                    : last_value(settings_in(top.git_folder).value_or(std::vector<Setting>()),
                                 "core.worktree");
    if (back.empty() || (!is_worktree && top.git_folder != top.common_folder) ||
        !entry_at(own).is_file() ||
        absolute_path(resolve_against(top.git_folder, back)) != mount_.source) {
      survey_.warnings.push_back(
          concat(quote(own),
                 " leads to a git folder that does not name it in return, so that is not mounted: "
                 "run `git worktree repair`, or mount that folder too"));
      return;
    }
    const std::string written(trim(read_file(own).value_or("").substr(sizeof "gitdir")));
    const std::string own_target = plain_path(resolve_against(mount_.target, written));
    const std::string target = is_worktree ? parent_of(parent_of(own_target)) : own_target;
    if (!parse_mount_target(target) || is_within(target, mount_.target) ||
        is_within(mount_.target, target)) {
      survey_.warnings.push_back(
          concat("the git folder of ", quote(mount_.source), " would be at ", quote(target),
                 ", so it is not mounted: give the mount its own path as the target"));
      return;
    }
    const bool is_readable = settings_in(top.git_folder).has_value();
    const Kind kind = mount_.mode == MountMode::ro || (is_guarded() && !is_readable)
                          ? Kind::read_only_git
                      : mount_.mode == MountMode::rw ? Kind::git
                                                     : Kind::review_git;
    survey_.overlays.push_back({kind, top.common_folder, target, mount_.source,
                                path_within(top.git_folder, top.common_folder),
                                entry_at(top.common_folder).inode});
    const std::string expected = plain_path(resolve_against(own_target, back));
    add_link(expected, mount_.target);
    // A submodule of a worktree names its git folder by a relative path.
    if (is_worktree && exists(top.git_folder + "/modules"))
      add_link(as_seen_from_target(top.common_folder), target);
  }

  // Where the relative path from the source to `path` leads, if it starts at the target.
  std::string as_seen_from_target(const std::string& path) const {
    std::string shared = mount_.source;
    std::string seen = mount_.target;
    for (; !is_within(path, shared); shared = parent_of(shared)) seen = parent_of(seen);
    return plain_path(concat(seen, "/", path_within(path, shared)));
  }

  // A worktree within the source names its git folder by the host's path.
  void link_inner_worktrees(const Location& top) {
    const std::string all = top.common_folder + "/worktrees";
    for (const std::string& name : names_in(all)) {
      const std::string file(trim(read_file(concat(all, "/", name, "/gitdir")).value_or("")));
      if (file.starts_with('/') && is_within(file, mount_.source))
        return add_link(mount_.source, mount_.target);
    }
  }

  void add_link(const std::string& path, const std::string& target) {
    const auto overlaps = [&](const std::string& other) {
      return is_within(path, other) || is_within(other, path);
    };
    if (parse_mount_target(path) && !overlaps(target) && !overlaps(mount_.target))
      survey_.links.push_back({path, target});
  }

  void guard_repository(const std::string& work_tree) {
    const std::string own = work_tree + "/.git";
    if (!seen_.insert(work_tree).second) return;
    const std::optional<Location> location = repository_at(work_tree);
    if (!location) return add_guard(own);
    const bool is_new = !entry_at(location->git_folder + "/HEAD").exists();
    const std::string index_file = location->git_folder + "/index";
    const auto settings = is_new ? settings_in("") : settings_in(location->git_folder);
    const auto index = make<Index>("read the index", ::git_index_open, index_file.c_str());
    survey_.watched.insert(survey_.watched.end(),
                           {own, index_file, location->common_folder + "/config"});
    if (!settings || !index) {
      survey_.warnings.push_back(
          concat(quote(own), " is read-only, since what is written there could not be vetted (",
                 (settings ? index.error() : settings.error()).message,
                 "): use :review, or give the mount protect_git = false"));
      const bool was_stray = std::exchange(is_stray_, false);
      add_guard(own);
      is_stray_ = was_stray;
      return;
    }
    add_overlay(Kind::git, own, work_tree);
    if (is_within(location->common_folder, mount_.source))
      add_overlay(Kind::git, location->common_folder, parent_of(location->common_folder));
    for (const std::string& name : names_in(location->common_folder + "/worktrees")) {
      const std::string file(trim(
          read_file(concat(location->common_folder, "/worktrees/", name, "/gitdir")).value_or("")));
      if (file.starts_with('/') && is_within(file, mount_.source) && entry_at(file).is_file())
        guard_repository(parent_of(plain_path(file)));
    }
    survey_.searched.push_back(location->common_folder + "/worktrees");
    guard_named_files(*location, *settings, index->get());
    for (const std::string& path : gitlinks_of(index->get())) {
      const std::string submodule = concat(work_tree, "/", path);
      survey_.watched.push_back(submodule + "/.git");
      if (absolute_path(submodule) != submodule) continue;
      entry_at(submodule + "/.git").exists() ? guard_repository(submodule)
                                             : add_overlay(Kind::submodule, submodule, work_tree);
    }
  }

  // Hooks and settings can lie in the work tree, where `git status` may not show a change to them.
  void guard_named_files(const Location& location, std::span<const Setting> settings,
                         git_index* index) {
    const auto guard_link = [&](const std::string& path) {
      if (entry_at(path).is_link()) add_guard(absolute_path(path).value_or(""));
    };
    guard_link(location.common_folder + "/hooks");
    guard_link(location.common_folder + "/config");
    for (const Setting& each : settings) {
      if (each.key.starts_with("include") && each.key.ends_with(".path"))
        add_guard(plain_path(resolve_against(location.common_folder, in_home(each.value))));
    }
    const std::string named = last_value(settings, "core.hookspath");
    const std::string hooks =
        absolute_path(resolve_against(location.work_tree, in_home(named))).value_or("");
    if (named.empty() || !is_within(hooks, mount_.source) || is_within(location.work_tree, hooks))
      return;
    const std::string prefix =
        path_within(hooks, is_within(hooks, location.work_tree) ? location.work_tree : hooks) + "/";
    if (::git_index_find_prefix(nullptr, index, prefix.c_str()) != 0)
      add_overlay(Kind::hooks, plain_path(hooks), location.work_tree);
  }

  // Such a submodule has its git folder in its own work tree, and not in its parent's git folder.
  void find_unabsorbed_submodules(const std::string& work_tree) {
    const std::string file = work_tree + "/.gitmodules";
    survey_.watched.push_back(file);
    if (!entry_at(file).is_file()) return;
    const auto config = make<Config>("read the submodules", ::git_config_open_ondisk, file.c_str());
    for (const Setting& each : config ? settings_of(config->get()) : std::vector<Setting>()) {
      const std::string path = resolve_against(work_tree, each.value);
      if (!each.key.ends_with(".path") || !is_within(path, work_tree) || path == work_tree ||
          absolute_path(path) != path)
        continue;
      if (entry_at(path + "/.git").is_folder()) git_folders_.push_back(path + "/.git");
      find_unabsorbed_submodules(path);
    }
  }

  // The topmost folders come first, since a large source is not searched to its end.
  void search() {
    size_t entries = 0;
    for (std::deque<std::pair<std::string, size_t>> ahead{{mount_.source, 1}}; !ahead.empty();
         ahead.pop_front()) {
      const auto [folder, depth] = ahead.front();
      // A start with a read-only or a review mount must cost the same whatever its size.
      if (is_guarded() || depth == 1) survey_.searched.push_back(folder);
      if (depth > kDeepestSearch) continue;
      std::error_code error;
      for (std::filesystem::directory_iterator each(folder, error), end; !error && each != end;
           each.increment(error)) {
        if (++entries > kMostSearchedEntries) {
          survey_.warnings.push_back(concat(quote(mount_.source),
                                            " is too large to be searched for every repository: "
                                            "mount each that matters by itself"));
          return;
        }
        std::error_code ignored;
        if (!each->is_symlink(ignored) && each->is_directory(ignored) && examine(each->path()))
          ahead.emplace_back(each->path(), depth + 1);
      }
    }
  }

  // Returns whether the search goes on beneath the folder.
  bool examine(const std::string& path) {
    const std::string name = name_of(path);
    if (name == ".git" || name == "node_modules" || has_overlay_on(path)) return false;
    if (name.ends_with(".git") && is_git_folder(path)) {
      git_folders_.push_back(path);
      if (is_guarded()) add_overlay(Kind::git, path, {});
      return false;
    }
    if (!entry_at(path + "/.git").is_folder()) return true;
    git_folders_.push_back(path + "/.git");
    if (is_guarded()) guard_repository(path);
    return true;
  }

  const HostMount& mount_;
  GitSurvey survey_;
  std::set<std::string> seen_;
  std::vector<std::string> git_folders_;
  bool is_stray_ = false;
};

}  // namespace
}  // namespace carrel::git

namespace carrel::content {

Result<wire::Answered> perform(Work& /*work*/, const wire::SurveyGit& call) {
  // A sandbox may have left a pipe where git has a file.
  ::alarm(30);
  CARREL_TRY(const GitSurvey survey, git::Surveyor(call.mount).run());
  return answer_with(wire::encode(survey));
}

}  // namespace carrel::content
