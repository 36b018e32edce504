#include "programs/content/changes/commits.h"

#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "overlays/git_files.h"

namespace carrel::changes {
namespace {

void add_loose_tips(const overlays::Overlay& overlay, const std::string& path,
                    const std::string& branch, std::map<std::string, std::string>& tips) {
  if (overlay.look_written(path).is_file())
    tips.emplace(branch, trim(overlay.read_merged(path).value_or("")));
  for (const std::string& name : overlay.written(path).names().value_or(std::vector<std::string>()))
    add_loose_tips(overlay, concat(path, "/", name), overlays::child_path(branch, name), tips);
}

// Only the latest stash has a ref. A line of its log begins with the ids before and after.
void add_older_stashes(const std::string& log, std::map<std::string, std::string>& tips) {
  const std::vector<std::string_view> lines = split(log, '\n');
  for (size_t age = 1; age < lines.size(); ++age) {
    const std::vector<std::string_view> words = split(lines[lines.size() - 1 - age], ' ');
    if (words.size() > 1) tips.emplace(concat("stash-", age), words[1]);
  }
}

// The HEAD of a worktree holds an id only if it is on no branch.
void add_worktree_tips(const overlays::Overlay& overlay, const std::string& folder,
                       std::map<std::string, std::string>& tips) {
  std::set<std::string> named;
  for (const auto& [name, tip] : tips) named.insert(tip);
  for (const std::string& name :
       overlay.written(folder).names().value_or(std::vector<std::string>())) {
    const std::string tip(
        trim(overlay.read_merged(concat(folder, "/", name, "/HEAD")).value_or("")));
    if (named.insert(tip).second) tips.emplace("worktree-" + name, tip);
  }
}

bool logs_new_commit(const overlays::Overlay& overlay, const std::string& folder) {
  const std::string log = folder + "/logs/HEAD";
  if (overlay.look_written(log).is_file()) {
    const std::string theirs =
        overlays::read_entry(overlay.host(), log, overlays::kLargestBase).value_or("");
    const std::string ours = overlay.read_merged(log).value_or("");
    for (const std::string_view line : split(ours, '\n')) {
      if (line.contains("\tcommit") && !theirs.contains(line)) return true;
    }
  }
  const auto names = overlay.written(folder).names().value_or(std::vector<std::string>());
  return std::ranges::any_of(names, [&](const std::string& name) {
    return name != "objects" && logs_new_commit(overlay, concat(folder, "/", name));
  });
}

}  // namespace

std::string path_in_mount(const std::string& path, const std::string& prefix) {
  return is_within("/" + path, "/" + prefix) ? path_within(path, prefix) : "";
}

std::vector<std::string> inner_repositories_with_commits(const MountChanges& mount,
                                                         bool has_repository) {
  std::vector<std::string> folders;
  for (const std::string& path : mount.git_entries) {
    if ((path != ".git" || !has_repository) && logs_new_commit(mount.overlay, path))
      folders.push_back(overlays::folder_of(path));
  }
  return folders;
}

std::string SandboxRepository::pinned_commit() const {
  return overlay_ != nullptr ? overlay_->read_mark(overlays::kPinnedMark) : "";
}

bool SandboxRepository::has_submodule_commits() const {
  return overlay_ != nullptr &&
         logs_new_commit(
             *overlay_,
             overlays::child_path(overlays::child_path(git_folder_, overlay_->mount().own_folder),
                                  "modules"));
}

std::optional<SandboxRepository> SandboxRepository::of(const MountChanges& mount,
                                                       std::span<const overlays::Overlay> outside) {
  const std::string& source = mount.overlay.mount().source;
  const std::optional<git::Location> location = git::repository_around(source);
  if (!location) return std::nullopt;
  SandboxRepository found;
  found.location_ = *location;
  if (is_within(location->common_folder, source)) found.overlay_ = &mount.overlay;
  for (const overlays::Overlay& each : outside) {
    if (each.mount().work_tree == source && each.mount().source == location->common_folder)
      found.overlay_ = &each;
  }
  if (found.overlay_ != nullptr)
    found.git_folder_ = path_within(location->common_folder, found.overlay_->mount().source);
  return found;
}

std::string SandboxRepository::head() const {
  if (overlay_ == nullptr) return "";
  const auto read = [this](const std::string& path) {
    return overlay_->read_merged(overlays::child_path(git_folder_, path));
  };
  return overlays::read_head(read, overlays::child_path(overlay_->mount().own_folder, "HEAD"));
}

std::map<std::string, std::string> SandboxRepository::new_tips() const {
  const auto in_git = [this](const char* path) { return overlays::child_path(git_folder_, path); };
  if (overlay_ == nullptr || !overlay_->look_written(in_git("objects")).is_folder()) return {};
  std::map<std::string, std::string> tips{{"HEAD", head()}};
  add_loose_tips(*overlay_, in_git("refs/heads"), "", tips);
  add_loose_tips(*overlay_, in_git("refs/stash"), "stash", tips);
  for (const auto& [name, id] :
       overlays::parse_packed_refs(overlay_->read_merged(in_git("packed-refs")).value_or(""))) {
    if (name.starts_with("refs/heads/") && !overlay_->read_merged(in_git(name.c_str())))
      tips.emplace(name.substr(sizeof "refs/heads"), id);
  }
  add_older_stashes(overlay_->read_merged(in_git("logs/refs/stash")).value_or(""), tips);
  add_worktree_tips(*overlay_, in_git("worktrees"), tips);
  const auto objects = git::make<git::ObjectStore>("", ::git_odb_open,
                                                   (location_.common_folder + "/objects").c_str());
  std::erase_if(tips, [&](const auto& named) {
    const std::string& tip = named.second;
    const git_oid id = git::parse_id(tip);
    return !overlays::is_object_id(tip) || (objects && ::git_odb_exists(objects->get(), &id) != 0);
  });
  return tips;
}

}  // namespace carrel::changes
