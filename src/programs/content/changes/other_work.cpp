#include "programs/content/changes/other_work.h"

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "model/text/typed_word.h"
#include "programs/content/changes/tags.h"
#include "programs/content/changes/worktrees.h"

namespace carrel::changes {
namespace {

git::Repository open_with_objects(const Review& review, const SandboxRepository& repository) {
  const std::string name = "objects-" + random_id();
  const Result<Fd> folder = review.work.make_draft(name);
  return folder ? repository.open_with_objects(review.work.draft(name), *folder)
                      .value_or(git::Repository())
                : git::Repository();
}

// If the objects cannot be read, fetched tags are reported too.
void note_tags(Review& review, const SandboxRepository& repository, std::vector<Tag> tags,
               git_repository* with_objects) {
  if (with_objects != nullptr) std::ignore = keep_own_tags(tags, repository, with_objects);
  if (tags.empty()) return;
  std::vector<std::string> names(tags.size());
  std::ranges::transform(tags, names.begin(), &Tag::name);
  review.report.has_other_work = true;
  review.report.remarks.push_back(
      concat("the sandbox has new tags, which `carrel apply --branch NAME ",
             typed_word(review.call.conversation), "` brings: ", first_names(names)));
}

// `with_objects` is null if the sandbox's objects cannot be read.
void note_uncommitted(Review& review, std::span<const Worktree> worktrees,
                      const SandboxRepository& repository, git_repository* with_objects) {
  for (const Worktree& each : worktrees) {
    std::optional<bool> has_changes;
    if (with_objects != nullptr) {
      const std::string scratch = concat(draft_folder(review), "/", random_id());
      if (const auto found = has_uncommitted_changes(each, repository, with_objects, scratch))
        has_changes = *found;
    }
    if (has_changes == false) continue;
    review.report.has_other_work = true;
    review.report.remarks.push_back(
        concat("the worktree ", quote(each.path), has_changes ? " has" : " may have",
               " uncommitted changes; `carrel exec -c ", typed_word(review.call.conversation),
               " -- git -C ", typed_word(each.path),
               " stash -u` (after `add -A` in a conflict) makes them a stash, which `apply "
               "--branch` brings"));
  }
}

}  // namespace

std::string draft_folder(const Review& review) {
  const std::string folder = review.work.draft(".");
  return absolute_path(folder).value_or(folder);
}

void note_inner_commits(Review& review, const MountChanges& mount,
                        const std::optional<SandboxRepository>& repository) {
  const auto note = [&](const std::string& where, const std::string& folder) {
    review.report.has_unapplied_commits = true;
    review.report.remarks.push_back(
        concat("the sandbox has committed in ", where,
               ", and no apply brings those commits; `carrel exec -c ",
               typed_word(review.call.conversation), " -- git -C ", folder,
               " bundle create - --all >FILE` saves them for `git fetch`"));
  };
  if (repository && repository->has_submodule_commits()) note("a submodule", "SUBMODULE");
  for (const std::string& each : inner_repositories_with_commits(mount, repository.has_value())) {
    const std::string folder = plain_path(concat(mount.overlay.mount().target, "/", each));
    note(quote(folder), typed_word(folder));
  }
}

void note_worktrees(Review& review, const MountChanges& mount, const SandboxRepository& repository,
                    git_repository* with_objects) {
  note_uncommitted(review,
                   find_unlisted_worktrees(mount, repository, open_root_layers(review.call)),
                   repository, with_objects);
}

void note_other_work(Review& review, const MountChanges& mount,
                     const std::optional<SandboxRepository>& repository) {
  note_inner_commits(review, mount, repository);
  if (!repository) return;
  std::vector<Tag> tags = find_new_tags(*repository);
  const std::vector<Worktree> worktrees =
      find_unlisted_worktrees(mount, *repository, open_root_layers(review.call));
  if (tags.empty() && worktrees.empty()) return;
  const git::Repository with_objects = open_with_objects(review, *repository);
  note_tags(review, *repository, std::move(tags), with_objects.get());
  note_uncommitted(review, worktrees, *repository, with_objects.get());
}

}  // namespace carrel::changes
