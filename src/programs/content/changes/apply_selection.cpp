// Decides what `carrel apply` takes to the host, as files or as a branch.
#include "lib/base/text.h"
#include "overlays/branch_records.h"
#include "programs/content/changes/apply.h"
#include "programs/content/changes/branch.h"
#include "programs/content/changes/checkpoints.h"
#include "programs/content/changes/other_work.h"
#include "programs/content/changes/upper_layer.h"
#include "programs/content/file_view.h"
#include "programs/content/privileges.h"

namespace carrel::changes {
namespace {

bool is_taken(const Review& review, const MountChanges& mount, const Difference& each) {
  // A folder that goes only along with its files is judged by those.
  return review.selection.covers(mount, each) &&
         (!each.is_listed || (review.selection.names(mount, each, each.ignored_part) &&
                              review.selection.names(mount, each, each.sensitive_part)));
}

void note_left_git_entries(Review& review, const MountChanges& mount) {
  for (const std::string& path : mount.git_entries) {
    const std::string folder = overlays::folder_of(path);
    const auto is_taken_within = [&](const Difference& each) {
      return each.is_listed && is_within(each.path, folder) && is_taken(review, mount, each);
    };
    if (!folder.empty() && mount.overlay.layer_of(path) >= 0 &&
        !overlays::look(mount.overlay.host(), path).exists() &&
        std::ranges::any_of(mount.differences, is_taken_within))
      review.report.remarks.push_back(concat(quote(path), " is not copied, so on the host ",
                                             quote(folder),
                                             " is a plain folder, and no repository or submodule"));
  }
}

bool has_files_or_commits(const MountChanges& mount,
                          const std::optional<SandboxRepository>& repository) {
  return !hash_of_changes(mount).empty() ||
         (repository && (!repository->new_tips().empty() || repository->has_submodule_commits()));
}

// Reports the work that an apply of files leaves behind, and returns whether commits are part of
// it.
bool note_work_left(Review& review, const MountChanges& mount,
                    const std::optional<SandboxRepository>& repository) {
  note_other_work(review, mount, repository);
  if (!repository || repository->new_tips().empty()) return false;
  review.report.remarks.emplace_back(
      "the sandbox's commits were not copied; `carrel apply --branch NAME` brings them");
  return true;
}

}  // namespace

Result<> apply_selection(Review& review) {
  for (const MountChanges& mount : review.mounts) {
    for (const Difference& each : mount.differences) {
      if (each.is_listed && review.selection.covers(mount, each))
        (is_taken(review, mount, each) ? review.report.changes : review.report.left)
            .push_back(mount.change_of(each));
    }
    note_left_git_entries(review, mount);
  }
  if (review.report.changes.empty()) {
    for (const MountChanges& mount : review.mounts)
      note_work_left(review, mount, SandboxRepository::of(mount.overlay, review.outside));
    return {};
  }
  for (MountChanges& mount : review.mounts) {
    if (review.call.action == Action::apply)
      CARREL_CHECK(copy_sealed_layers_up(review.work, mount.overlay));
  }
  // A checkpoint from before an apply would bring back changes that the host has by now.
  CARREL_TRY(const Applied applied, apply({.mounts = review.mounts,
                                           .takes = std::bind_front(is_taken, std::cref(review)),
                                           .force = review.call.force,
                                           .is_trial = review.call.action == Action::try_apply,
                                           .conversation = review.call.conversation,
                                           .journal = review.journal,
                                           .obsolete = checkpoints_of(review.call.overlays)}));
  if (!applied.separated_links.empty())
    review.report.remarks.push_back(
        concat("these files are now separate from some of their hard links: ",
               first_names(applied.separated_links)));
  for (const MountChanges& mount : review.mounts) {
    const auto repository = SandboxRepository::of(mount.overlay, review.outside);
    const bool has_commits = note_work_left(review, mount, repository);
    if (review.call.action != Action::apply) continue;
    std::ignore = forget_branched_files(mount.overlay, paths_of(review.report.changes, mount));
    if (has_commits)
      std::ignore = overlays::write_own_file(mount.overlay.folder(), std::string(kAppliedMark),
                                             repository->head());
  }
  return {};
}

Result<> make_branches(Review& review) {
  std::vector<std::pair<const MountChanges*, SandboxRepository>> wanted;
  std::vector<std::string> writable;
  std::vector<Fd> scratches;
  for (const MountChanges& mount : review.mounts) {
    const auto repository = SandboxRepository::of(mount.overlay, review.outside);
    if (!has_files_or_commits(mount, repository) &&
        (!repository || find_new_tags(*repository).empty()))
      continue;
    if (!repository)
      return fail(Code::invalid_request,
                  concat(quote(mount.overlay.mount().source), " is in no git repository"),
                  "apply the changes without --branch");
    if (std::ranges::count(writable, repository->location().common_folder) > 0)
      return fail(Code::invalid_request,
                  "two of the mounts are in one repository, and would need the same branch",
                  "apply the changes without --branch");
    if (repository->has_submodule_commits())
      return fail(Code::invalid_request,
                  "the sandbox has committed in a submodule, and a branch would name a commit "
                  "that the host lacks",
                  "apply the changes without --branch, and commit them there");
    CARREL_CHECK(check_branch_name(*repository, review.call.branch));
    CARREL_TRY(scratches.emplace_back(), review.work.make_draft(concat("objects-", wanted.size())));
    wanted.emplace_back(&mount, *repository);
    writable.push_back(repository->location().common_folder);
  }
  if (!wanted.empty()) writable.push_back(draft_folder(review));
  CARREL_CHECK(content::confine_writes(writable));
  CARREL_CHECK(content::drop_privileges(content::Reach::files));
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto& [mount, repository] = wanted[i];
    BranchRequest request{*mount, repository, review.call, nullptr, find_new_tags(repository)};
    CARREL_TRY(request.with_objects, repository.open_with_objects(
                                         review.work.draft(concat("objects-", i)), scratches[i]));
    CARREL_CHECK(keep_own_tags(request.tags, repository, request.with_objects.get()));
    if (request.tags.empty() && !has_files_or_commits(*mount, repository)) continue;
    CARREL_CHECK(make_branch(request, review.report));
    const auto is_lost = [](const Change& left) {
      return !left.is_ignored && !left.path.ends_with('/');
    };
    if (std::ranges::none_of(review.report.left, is_lost))
      CARREL_CHECK(
          overlays::write_own_file(mount->overlay.folder(), std::string(kBranchedMark),
                                   concat(hash_of_changes(*mount), " ", review.report.commit)));
    note_inner_commits(review, *mount, repository);
    note_worktrees(review, *mount, repository, request.with_objects.get());
  }
  if (review.report.commit.empty())
    return fail(Code::conflict, "there are no changes and no new commits to put on a branch",
                "`carrel diff --stat` counts the ignored files, and names other work");
  return {};
}

}  // namespace carrel::changes
