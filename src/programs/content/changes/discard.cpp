// `carrel discard`.
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "overlays/branch_records.h"
#include "programs/content/changes/review.h"
#include "programs/content/changes/upper_layer.h"
#include "programs/content/changes/worktrees.h"

namespace carrel::changes {
namespace {

Result<> discard_path(const Review& review, overlays::Overlay& overlay, const std::string& path) {
  for (std::string folder = overlays::folder_of(path); !folder.empty();
       folder = overlays::folder_of(folder)) {
    if (overlay.look_written(folder).has_content())
      return fail(Code::conflict,
                  concat("the sandbox has put a file in the place of the folder ", quote(folder)),
                  "discard that instead");
  }
  if (review.call.action != Action::discard) return {};
  CARREL_CHECK(copy_sealed_layers_up(review.work, overlay));
  CARREL_TRY(const auto paths,
             path.empty() ? list_directory(overlays::open_folder(overlay.upper(), "").get())
                          : std::vector{path});
  for (const std::string& each : paths) CARREL_CHECK(drop_entry(overlay, each, true));
  return {};
}

// The remarks of a listing offer ways to keep what is about to go, so these replace them.
Result<> list_what_goes(Review& review) {
  CARREL_CHECK(list_selection(review));
  review.report.remarks.clear();
  const std::vector<Fd> root_layers = open_root_layers(review.call);
  std::vector<std::string> paths;
  for (const MountChanges& mount : review.mounts) {
    const auto repository = SandboxRepository::of(mount.overlay, review.outside);
    if (!repository) continue;
    for (const Worktree& each : find_unlisted_worktrees(mount, *repository, root_layers)) {
      if (!is_within(each.path, mount.overlay.mount().target)) paths.push_back(each.path);
    }
  }
  if (!paths.empty())
    review.report.remarks.push_back(
        "these keep their files, but are no longer git worktrees, so `carrel rm` will not ask "
        "about them: " +
        first_names(paths));
  return {};
}

}  // namespace

Result<> discard_selection(Review& review) {
  for (MountChanges& mount : review.mounts) {
    for (const Difference& each : mount.differences) {
      if (each.is_listed && review.selection.covers(mount, each))
        review.report.changes.push_back(mount.change_of(each));
    }
    for (const std::string& path : review.selection.paths_in(mount))
      CARREL_CHECK(discard_path(review, mount.overlay, path));
    if (review.call.action == Action::discard)
      std::ignore = forget_branched_files(mount.overlay, paths_of(review.report.changes, mount));
    if (review.call.action == Action::discard && !mount.overlay.has_sealed_layers())
      CARREL_CHECK(tidy(mount.overlay));
  }
  return {};
}

// This must work whatever state the changes are in, since it is the remedy for all of them.
Result<wire::ChangeReport> discard_all(const content::Work& work, const wire::ChangesCall& call) {
  wire::ChangesCall listing = call;
  listing.action = Action::list;
  wire::ChangeReport report =
      run_review(work, listing, "", list_what_goes).value_or(wire::ChangeReport());
  if (call.action == Action::try_discard) return report;
  const std::string doomed = call.overlays + ".discarded";
  CARREL_CHECK(remove_tree(doomed));
  if (::rename(call.overlays.c_str(), doomed.c_str()) != 0 && errno != ENOENT)
    return fail_errno("remove", call.overlays);
  for (const std::string& name : names_in(doomed)) {
    const std::string folder = resolve_against(doomed, name);
    if (!overlays::Overlay::is_of_toolchain(folder)) continue;
    CARREL_CHECK(make_directories(call.overlays, 0755));
    if (::rename(folder.c_str(), resolve_against(call.overlays, name).c_str()) != 0)
      return fail_errno("keep", folder);
  }
  CARREL_CHECK(remove_tree(doomed));
  return report;
}

}  // namespace carrel::changes
