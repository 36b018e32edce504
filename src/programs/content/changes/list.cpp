// `carrel diff`.
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/text/typed_word.h"
#include "programs/content/changes/other_work.h"
#include "programs/content/changes/patch.h"

namespace carrel::changes {
namespace {

void note_unapplied(Review& review, const MountChanges& mount) {
  const auto repository = SandboxRepository::of(mount.overlay, review.outside);
  const std::string hash = hash_of_changes(mount);
  const std::string mark = mount.overlay.read_mark(kBranchedMark);
  const auto is_on_branch = [&] {
    return repository && mark.starts_with(hash + " ") &&
           repository->is_kept_by_host(mark.substr(hash.size() + 1));
  };
  if (!hash.empty() && !is_on_branch()) review.report.has_unapplied_files = true;
  if (!mount.over_hidden.empty()) review.report.has_other_work = true;
  const std::string applied = mount.overlay.read_mark(kAppliedMark);
  const Tips tips = repository ? repository->new_tips() : Tips();
  // Once a commit's files are applied, it no longer shows as new, but is still not deleted unasked.
  const bool are_applied =
      std::ranges::all_of(tips, [&](const auto& named) { return named.second == applied; });
  if (!tips.empty()) {
    (are_applied ? review.report.has_other_work : review.report.has_unapplied_commits) = true;
    review.report.remarks.push_back(concat(
        "the sandbox has ", are_applied ? "commits whose files you have applied" : "new commits",
        ", which `carrel apply --branch NAME ", typed_word(review.call.conversation), "` brings"));
  }
  note_other_work(review, mount, repository);
  const std::string& source = mount.overlay.mount().source;
  if (repository && repository->location().work_tree != source &&
      review.call.action == Action::patch && !review.report.patch.empty())
    review.report.remarks.push_back(
        concat("the paths start at the mount, so the patch needs `git apply --directory=",
               typed_word(path_within(source, repository->location().work_tree)), "`"));
}

}  // namespace

Result<> list_selection(Review& review) {
  size_t unshown = 0;
  size_t reverts = 0;
  std::vector<std::string> links;
  for (const MountChanges& mount : review.mounts) {
    const size_t start = review.report.patch.size();
    for (const std::string& path : mount.over_hidden)
      review.report.remarks.push_back(concat(
          "the sandbox has made its own ", quote(path),
          ", which is not listed and never replaces your hidden one; `carrel cp` can fetch it"));
    for (const Difference& each : mount.differences) {
      if (!each.is_listed || !review.selection.covers(mount, each)) continue;
      Change& change = review.report.changes.emplace_back(mount.change_of(each));
      if (each.reverts_commit && reverts++ < 10)
        review.report.remarks.push_back(concat("the change to ", quote(each.path),
                                               " undoes what the host has committed since"));
      if (review.call.action == Action::list ||
          !review.selection.names(mount, each, each.ignored_part))
        continue;
      if (each.is_hard_link) links.push_back(each.path);
      CARREL_TRY(const FilePatch patch, patch_of(mount, each, review.call.action != Action::patch,
                                                 review.call.largest_compared));
      change.lines_added = patch.lines_added;
      change.lines_removed = patch.lines_removed;
      if (review.call.action == Action::count_lines) continue;
      if (patch.text.empty() && unshown++ < 10)
        review.report.remarks.push_back(concat("a patch cannot show that ", quote(change.path),
                                               " is ", change_name(change.kind)));
      review.report.patch += patch.text;
      if (review.report.patch.size() > kLargestPatch)
        return fail(Code::too_large,
                    concat("the patch is over the limit of ", format_size(kLargestPatch)),
                    "name fewer paths, or use --stat");
    }
    if (review.mounts.size() > 1 && review.report.patch.size() > start)
      review.report.patch.insert(start,
                                 concat("# In ", printable(mount.overlay.mount().target), ":\n"));
    note_unapplied(review, mount);
  }
  if (!links.empty())
    review.report.remarks.push_back(
        concat("a patch cannot show that these are hard links: ", first_names(links)));
  return {};
}

}  // namespace carrel::changes
