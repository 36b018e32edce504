#include "programs/content/changes/commits.h"

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "overlays/git_files.h"
#include "programs/content/git/file_versions.h"
#include "programs/content/git/objects.h"

namespace carrel::changes {
namespace {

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

std::optional<SandboxRepository> SandboxRepository::of(const overlays::Overlay& mount,
                                                       std::span<const overlays::Overlay> outside) {
  const std::string& source = mount.mount().source;
  const std::optional<git::Location> location = git::repository_around(source);
  if (!location) return std::nullopt;
  SandboxRepository found;
  found.location_ = *location;
  if (is_within(location->common_folder, source)) found.overlay_ = &mount;
  for (const overlays::Overlay& each : outside) {
    if (each.mount().work_tree == source && each.mount().source == location->common_folder)
      found.overlay_ = &each;
  }
  if (found.overlay_ != nullptr)
    found.git_folder_ = path_within(location->common_folder, found.overlay_->mount().source);
  return found;
}

bool SandboxRepository::is_kept_by_host(const std::string& commit) const {
  const Result<git::Repository> repository = git::open_repository(location_);
  if (!repository) return false;
  git_oid id = git::parse_id(commit);
  const Result<git::Walk> walk = git::walk_commits_without_ref(repository->get(), {&id, 1});
  return walk && ::git_revwalk_next(&id, walk->get()) == GIT_ITEROVER;
}

std::optional<std::string> SandboxRepository::written_index() const {
  if (overlay_ == nullptr) return std::nullopt;
  const std::string path = overlays::child_path(
      git_folder_, overlays::child_path(overlay_->mount().own_folder, "index"));
  return overlay_->look_written(path).is_file() ? overlay_->read_merged(path) : std::nullopt;
}

std::string SandboxRepository::head() const {
  if (overlay_ == nullptr) return "";
  const auto read = [this](const std::string& path) {
    return overlay_->read_merged(overlays::child_path(git_folder_, path));
  };
  return overlays::read_head(read, overlays::child_path(overlay_->mount().own_folder, "HEAD"));
}

Result<git::Repository> SandboxRepository::open_with_objects(const std::string& path,
                                                             const Fd& folder) const {
  constexpr std::string_view kRead = "read the sandbox's git objects";
  CARREL_TRY(git::Repository repository, git::open_repository(location_));
  if (overlay_ == nullptr) return repository;
  CARREL_CHECK(git::link_objects(*overlay_, git_folder_, folder));
  CARREL_TRY(const auto objects,
             git::make<git::ObjectStore>(kRead, ::git_repository_odb, repository.get()));
  CARREL_CHECK(git::check(::git_odb_add_disk_alternate(objects.get(), path.c_str()), kRead));
  return repository;
}

const SandboxRefs& SandboxRepository::refs() const {
  if (!refs_)
    refs_ = overlay_ != nullptr ? find_refs(*overlay_, git_folder_, head()) : SandboxRefs();
  return *refs_;
}

Tips SandboxRepository::new_tips() const {
  if (overlay_ == nullptr ||
      !overlay_->look_written(overlays::child_path(git_folder_, "objects")).is_folder())
    return {};
  Tips tips = refs().tips;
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
