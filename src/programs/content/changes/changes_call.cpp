// Performs a wire::ChangesCall.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "programs/content/calls.h"
#include "programs/content/changes/carry_call.h"
#include "programs/content/changes/checkpoints.h"
#include "programs/content/changes/journal.h"
#include "programs/content/changes/review.h"
#include "programs/content/changes/temporary_worktrees.h"
#include "programs/content/changes/upper_layer.h"
#include "programs/content/file_view.h"
#include "programs/content/git/mask_index.h"
#include "programs/content/privileges.h"
#include "protocol/codec.h"

namespace carrel::changes {
namespace {

// Leaves the mounts' sources writable only for a call that may have to write them.
Result<> confine_for(const wire::ChangesCall& call, const std::string& journal) {
  const bool writes_git = call.is_carry() || call.action == Action::make_branch;
  std::vector<std::string> writable;
  for (const std::string& name : names_in(call.overlays)) {
    const Result<OverlayMount> mount =
        overlays::Overlay::mount_in(concat(call.overlays, "/", name));
    if (!mount || mount->kind == OverlayMount::Kind::toolchain) continue;
    if (call.is_carry() || call.action == Action::apply || call.action == Action::try_apply)
      writable.push_back(mount->source);
    if (call.action != Action::make_branch) continue;
    if (const auto repository = git::repository_around(mount->source))
      writable.push_back(repository->common_folder);
  }
  const Journal unfinished = read_journal(journal).value_or(Journal());
  for (const SourceJournal& each : unfinished.sources) writable.push_back(each.source);
  CARREL_CHECK(content::see_host_read_only(writable));
  if (!call.is_carry()) CARREL_CHECK(prepare_scratch());
  // Calls that write git's folders narrow their view further first.
  return writes_git ? Result<>() : content::drop_privileges(content::Reach::files);
}

Result<wire::ChangeReport> renew_copies(const content::Work& work, const std::string& folder) {
  CARREL_CHECK(work.make_draft("git"));
  for (overlays::Overlay& overlay : open_overlays(folder)) {
    CARREL_CHECK(git::mask_index(overlay, work.draft("git")));
    CARREL_CHECK(renew_stale_copies(overlay));
  }
  return wire::ChangeReport();
}

Result<wire::ChangeReport> act(const content::Work& work, const wire::ChangesCall& call,
                               const std::string& journal) {
  // These take changes back, which a layer on top of the last copy could not express.
  if (call.drops_changes())
    CARREL_CHECK(remove_tree(resolve_against(parent_of(call.overlays), layout::kLastCopy)));
  switch (call.action) {
    case Action::list:
    case Action::count_lines:
    case Action::patch:
    case Action::readable_patch:
      return run_review(work, call, journal, list_selection);
    case Action::try_apply:
    case Action::apply:
      return run_review(work, call, journal, apply_selection);
    case Action::make_branch:
      return run_review(work, call, journal, make_branches);
    case Action::try_discard:
    case Action::discard:
      return call.paths.empty() ? discard_all(work, call)
                                : run_review(work, call, journal, discard_selection);
    case Action::renew_copies:
      return renew_copies(work, call.overlays);
    case Action::carry:
    case Action::carry_last:
      return carry_all(work, call, journal);
    case Action::checkpoint:
      CARREL_CHECK(make_checkpoint(work, call.overlays));
      break;
    case Action::try_undo:
      CARREL_CHECK(last_checkpoint(call.overlays));
      break;
    case Action::undo:
      CARREL_CHECK(restore_checkpoint(work, call.overlays));
      [[fallthrough]];
    case Action::keep_worktrees:
      return keep_temporary_worktrees(work, call);
    case Action::recover:
      // The journal has been concluded already, as it is before every action.
      break;
  }
  return wire::ChangeReport();
}

}  // namespace
}  // namespace carrel::changes

namespace carrel::content {

Result<wire::Answered> perform(Work& work, const wire::ChangesCall& call) {
  using changes::Action;
  ::umask(022);
  const std::string journal =
      concat(layout::kApplying, "/", call.disk, call.is_carry() ? ".git" : "");
  CARREL_CHECK(changes::confine_for(call, journal));
  // An earlier process of this disk may have outlived its daemon.
  CARREL_TRY(const Fd overlays,
             open_path(exists(call.overlays) ? call.overlays : std::string(layout::kApplying),
                       O_RDONLY | O_DIRECTORY));
  if (::flock(overlays.get(), LOCK_EX) != 0) return fail_errno("lock", call.overlays);
  CARREL_CHECK(changes::conclude(journal));
  // The user's files must not be left half written, nor git's locks held, because the daemon died.
  if (call.action == Action::apply || call.is_carry()) ::prctl(PR_SET_PDEATHSIG, 0);
  Result<wire::ChangeReport> report = changes::act(work, call, journal);
  CARREL_CHECK(changes::conclude(journal));
  if (!report) return std::unexpected(report.error());
  return answer_with(wire::encode(*report));
}

}  // namespace carrel::content
