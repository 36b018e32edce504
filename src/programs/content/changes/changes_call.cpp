// Performs a wire::ChangesCall.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>

#include <ranges>

#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"
#include "model/text/typed_word.h"
#include "overlays/branch_records.h"
#include "programs/content/calls.h"
#include "programs/content/changes/apply.h"
#include "programs/content/changes/carry_call.h"
#include "programs/content/changes/checkpoints.h"
#include "programs/content/changes/commits.h"
#include "programs/content/changes/host_history.h"
#include "programs/content/changes/journal.h"
#include "programs/content/changes/patch.h"
#include "programs/content/changes/upper_layer.h"
#include "programs/content/file_view.h"
#include "programs/content/git/mask_index.h"
#include "programs/content/privileges.h"
#include "protocol/codec.h"

namespace carrel::changes {
namespace {

using Action = wire::ChangesCall::Action;

// Files in an overlay's folder: the changes that have been put on a branch, as a hash, and the
// commit whose files have been applied.
constexpr std::string_view kBranchedMark = "branched";
constexpr std::string_view kAppliedMark = "applied";

// Empty if only ignored files have changed.
std::string hash_of_changes(const MountChanges& mount) {
  std::string stamps;
  for (const Difference& each : mount.differences) {
    if (each.is_listed && !each.ignored_part)
      stamps += concat(each.path, " ", content_name(each.ours), "\n");
  }
  return stamps.empty() ? "" : stable_hash(stamps);
}

std::vector<std::string> paths_of(std::span<const Change> changes, const MountChanges& mount) {
  std::vector<std::string> paths;
  for (const Change& each : changes) {
    if (each.mount == mount.overlay.mount().target) paths.push_back(each.path);
  }
  return paths;
}

// The user must be able to list and to drop changes that have filled the disk, so small files then
// go to a folder in memory.
Result<> prepare_scratch() {
  constexpr uint64_t kNeeded = uint64_t{16} << 20U;
  struct statvfs disk{};
  if (::statvfs(".", &disk) != 0 || disk.f_bavail * disk.f_frsize >= kNeeded) return {};
  if (::mount("tmpfs", std::string(layout::kNewRoot).c_str(), "tmpfs", 0, "size=256m") != 0)
    return fail_errno("make a folder in memory");
  return make_directories(concat(layout::kNewRoot, "/rules"), 0700);
}

std::string find_scratch(const archives::Work& work) {
  const std::string in_memory = concat(layout::kNewRoot, "/rules");
  return exists(in_memory) ? in_memory : work.draft("rules");
}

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
  CARREL_CHECK(archives::see_host_read_only(writable));
  if (!call.is_carry()) CARREL_CHECK(prepare_scratch());
  // Calls that write git's folders narrow their view further first.
  return writes_git ? Result<>() : archives::drop_privileges(archives::Reach::files);
}

class ReviewMounts {
 public:
  ReviewMounts(const archives::Work& work, const wire::ChangesCall& call, std::string journal)
      : work_(work), call_(call), journal_(std::move(journal)) {}

  Result<wire::ChangeReport> run() {
    CARREL_CHECK(open());
    CARREL_TRY(selection_, Selection::of(mounts_, call_.paths));
    CARREL_CHECK(call_.action == Action::make_branch ? make_branches()
                 : call_.action == Action::apply || call_.action == Action::try_apply
                     ? apply_selection()
                 : call_.action == Action::discard || call_.action == Action::try_discard
                     ? discard_selection()
                     : list());
    return std::move(report_);
  }

 private:
  Result<> open() {
    const std::string scratch = find_scratch(work_);
    for (const std::string& name : names_in(call_.overlays)) {
      const std::string folder = concat(call_.overlays, "/", name);
      if (overlays::Overlay::is_of_toolchain(folder)) continue;
      Result<overlays::Overlay> overlay = overlays::Overlay::open(folder);
      if (!overlay && overlays::Overlay::is_untouched(folder)) continue;
      if (!overlay) return std::unexpected(overlay.error());
      if (overlay->mount().kind == OverlayMount::Kind::review_git) {
        outside_.push_back(std::move(*overlay));
        continue;
      }
      CARREL_TRY(MountChanges mount, find_differences(std::move(*overlay), call_.hidden));
      mounts_.push_back(std::move(mount));
    }
    for (MountChanges& mount : mounts_) {
      compare_with_history(mount, outside_);
      CARREL_CHECK(classify(mount, call_, concat(scratch, "/", mount.overlay.mount().key())));
    }
    std::ranges::sort(mounts_, {},
                      [](const MountChanges& each) { return each.overlay.mount().target; });
    return {};
  }

  Result<> list() {
    size_t unshown = 0;
    size_t reverts = 0;
    for (const MountChanges& mount : mounts_) {
      const size_t start = report_.patch.size();
      for (const std::string& path : mount.over_hidden)
        report_.remarks.push_back(concat(
            "the sandbox has made its own ", quote(path),
            ", which is not listed and never replaces your hidden one; `carrel cp` can fetch it"));
      for (const Difference& each : mount.differences) {
        if (!each.is_listed || !selection_.covers(mount, each)) continue;
        Change& change = report_.changes.emplace_back(mount.change_of(each));
        if (each.reverts_commit && reverts++ < 10)
          report_.remarks.push_back(concat("the change to ", quote(each.path),
                                           " undoes what the host has committed since"));
        if (call_.action == Action::list || !selection_.names(mount, each, each.ignored_part))
          continue;
        CARREL_TRY(const FilePatch patch,
                   patch_of(mount, each, call_.action != Action::patch, call_.largest_compared));
        change.lines_added = patch.lines_added;
        change.lines_removed = patch.lines_removed;
        if (call_.action == Action::count_lines) continue;
        if (patch.text.empty() && unshown++ < 10)
          report_.remarks.push_back(concat("a patch cannot show that ", quote(change.path), " is ",
                                           change_name(change.kind)));
        report_.patch += patch.text;
        if (report_.patch.size() > kLargestPatch)
          return fail(Code::too_large,
                      concat("the patch is over the limit of ", format_size(kLargestPatch)),
                      "name fewer paths, or use --stat");
      }
      if (mounts_.size() > 1 && report_.patch.size() > start)
        report_.patch.insert(start,
                             concat("# In ", printable(mount.overlay.mount().target), ":\n"));
      note_unapplied(mount);
    }
    return {};
  }

  void note_unapplied(const MountChanges& mount) {
    const std::string hash = hash_of_changes(mount);
    if (!hash.empty() && hash != mount.overlay.read_mark(kBranchedMark))
      report_.has_unapplied_files = true;
    if (!mount.over_hidden.empty()) report_.has_own_secret_files = true;
    const auto repository = SandboxRepository::of(mount, outside_);
    const std::string applied = mount.overlay.read_mark(kAppliedMark);
    const auto is_unapplied = [&](const auto& named) { return named.second != applied; };
    if (repository && std::ranges::any_of(repository->new_tips(), is_unapplied)) {
      report_.has_unapplied_commits = true;
      report_.remarks.push_back(
          concat("the sandbox has new commits, which `carrel apply --branch NAME ",
                 typed_word(call_.conversation), "` brings"));
    }
    note_inner_commits(mount, repository);
    const std::string& source = mount.overlay.mount().source;
    if (repository && repository->location().work_tree != source && call_.action == Action::patch &&
        !report_.patch.empty())
      report_.remarks.push_back(
          concat("the paths start at the mount, so the patch needs `git apply --directory=",
                 typed_word(path_within(source, repository->location().work_tree)), "`"));
  }

  void note_inner_commits(const MountChanges& mount,
                          const std::optional<SandboxRepository>& repository) {
    const auto note = [&](const std::string& where, const std::string& folder) {
      report_.has_unapplied_commits = true;
      report_.remarks.push_back(concat("the sandbox has committed in ", where,
                                       ", and no apply brings those commits; `carrel exec -c ",
                                       typed_word(call_.conversation), " -- git -C ", folder,
                                       " bundle create - --all >FILE` saves them for `git fetch`"));
    };
    if (repository && repository->has_submodule_commits()) note("a submodule", "SUBMODULE");
    for (const std::string& each : inner_repositories_with_commits(mount, repository.has_value())) {
      const std::string folder = plain_path(concat(mount.overlay.mount().target, "/", each));
      note(quote(folder), typed_word(folder));
    }
  }

  void note_left_git_entries(const MountChanges& mount) {
    for (const std::string& path : mount.git_entries) {
      const std::string folder = overlays::folder_of(path);
      const auto is_taken_within = [&](const Difference& each) {
        return each.is_listed && is_within(each.path, folder) && takes(mount, each);
      };
      if (!folder.empty() && mount.overlay.layer_of(path) >= 0 &&
          !overlays::look(mount.overlay.host(), path).exists() &&
          std::ranges::any_of(mount.differences, is_taken_within))
        report_.remarks.push_back(concat(quote(path), " is not copied, so on the host ",
                                         quote(folder),
                                         " is a plain folder, and no repository or submodule"));
    }
  }

  bool takes(const MountChanges& mount, const Difference& each) const {
    // A folder that goes only along with its files is judged by those.
    return selection_.covers(mount, each) &&
           (!each.is_listed || (selection_.names(mount, each, each.ignored_part) &&
                                selection_.names(mount, each, each.sensitive_part)));
  }

  Result<> apply_selection() {
    for (const MountChanges& mount : mounts_) {
      for (const Difference& each : mount.differences) {
        if (each.is_listed && selection_.covers(mount, each))
          (takes(mount, each) ? report_.changes : report_.left).push_back(mount.change_of(each));
      }
      note_left_git_entries(mount);
    }
    if (report_.changes.empty()) return {};
    for (MountChanges& mount : mounts_) {
      if (call_.action == Action::apply) CARREL_CHECK(copy_sealed_layers_up(work_, mount.overlay));
    }
    // A checkpoint from before an apply would bring back changes that the host has by now.
    CARREL_CHECK(apply({.mounts = mounts_,
                        .takes = std::bind_front(&ReviewMounts::takes, this),
                        .force = call_.force,
                        .is_trial = call_.action == Action::try_apply,
                        .conversation = call_.conversation,
                        .journal = journal_,
                        .obsolete = checkpoints_of(call_.overlays)}));
    for (const MountChanges& mount : mounts_) {
      const auto repository = SandboxRepository::of(mount, outside_);
      note_inner_commits(mount, repository);
      if (call_.action == Action::apply)
        std::ignore = forget_branched_files(mount.overlay, paths_of(report_.changes, mount));
      if (!repository || repository->new_tips().empty() || call_.action != Action::apply) continue;
      report_.remarks.emplace_back(
          "the sandbox's commits were not copied; `carrel apply --branch NAME` brings them");
      std::ignore = overlays::write_own_file(mount.overlay.folder(), std::string(kAppliedMark),
                                             repository->head());
    }
    return {};
  }

  Result<> make_branches() {
    std::vector<std::pair<const MountChanges*, SandboxRepository>> wanted;
    std::vector<std::string> writable;
    std::vector<Fd> scratches;
    for (const MountChanges& mount : mounts_) {
      const auto repository = SandboxRepository::of(mount, outside_);
      if (hash_of_changes(mount).empty() &&
          (!repository || (repository->new_tips().empty() && !repository->has_submodule_commits())))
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
      CARREL_CHECK(check_branch_name(*repository, call_.branch));
      CARREL_TRY(scratches.emplace_back(), work_.make_draft(concat("objects-", wanted.size())));
      wanted.emplace_back(&mount, *repository);
      writable.push_back(repository->location().common_folder);
    }
    if (wanted.empty())
      return fail(Code::conflict, "there are no changes and no new commits to put on a branch",
                  "`carrel diff --stat` counts the ignored files");
    CARREL_CHECK(archives::confine_writes(writable));
    CARREL_CHECK(archives::drop_privileges(archives::Reach::files));
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto& [mount, repository] = wanted[i];
      CARREL_CHECK(make_branch(
          {*mount, repository, call_, work_.draft(concat("objects-", i)), scratches[i]}, report_));
      const auto is_lost = [](const Change& left) {
        return !left.is_ignored && !left.path.ends_with('/');
      };
      if (std::ranges::none_of(report_.left, is_lost))
        CARREL_CHECK(overlays::write_own_file(mount->overlay.folder(), std::string(kBranchedMark),
                                              hash_of_changes(*mount)));
      note_inner_commits(*mount, repository);
    }
    return {};
  }

  Result<> discard_selection() {
    for (MountChanges& mount : mounts_) {
      for (const Difference& each : mount.differences) {
        if (each.is_listed && selection_.covers(mount, each))
          report_.changes.push_back(mount.change_of(each));
      }
      for (const std::string& path : selection_.paths_in(mount))
        CARREL_CHECK(discard_path(mount.overlay, path));
      if (call_.action == Action::discard)
        std::ignore = forget_branched_files(mount.overlay, paths_of(report_.changes, mount));
      if (call_.action == Action::discard && !mount.overlay.has_sealed_layers())
        CARREL_CHECK(tidy(mount.overlay));
    }
    return {};
  }

  Result<> discard_path(overlays::Overlay& overlay, const std::string& path) const {
    for (std::string folder = overlays::folder_of(path); !folder.empty();
         folder = overlays::folder_of(folder)) {
      if (overlay.look_written(folder).has_content())
        return fail(Code::conflict,
                    concat("the sandbox has put a file in the place of the folder ", quote(folder)),
                    "discard that instead");
    }
    if (call_.action != Action::discard) return {};
    CARREL_CHECK(copy_sealed_layers_up(work_, overlay));
    CARREL_TRY(const auto paths,
               path.empty() ? list_directory(overlays::open_folder(overlay.upper(), "").get())
                            : std::vector{path});
    for (const std::string& each : paths) CARREL_CHECK(drop_entry(overlay, each, true));
    return {};
  }

  const archives::Work& work_;
  const wire::ChangesCall& call_;
  std::string journal_;
  std::vector<MountChanges> mounts_;
  std::vector<overlays::Overlay> outside_;
  Selection selection_;
  wire::ChangeReport report_;
};

// This must work whatever state the changes are in, since it is the remedy for all of them.
Result<wire::ChangeReport> discard_all(const archives::Work& work, const wire::ChangesCall& call) {
  wire::ChangesCall listing = call;
  listing.action = Action::list;
  wire::ChangeReport report = ReviewMounts(work, listing, "").run().value_or(wire::ChangeReport());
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

Result<wire::ChangeReport> renew_copies(const archives::Work& work, const std::string& folder) {
  CARREL_CHECK(work.make_draft("git"));
  for (const std::string& name : names_in(folder)) {
    const std::string stored = concat(folder, "/", name);
    if (overlays::Overlay::is_of_toolchain(stored)) continue;
    Result<overlays::Overlay> overlay = overlays::Overlay::open(stored);
    if (!overlay) continue;
    CARREL_CHECK(git::mask_index(*overlay, work.draft("git")));
    CARREL_CHECK(renew_stale_copies(*overlay));
  }
  return wire::ChangeReport();
}

Result<wire::ChangeReport> act(const archives::Work& work, const wire::ChangesCall& call,
                               const std::string& journal) {
  if (call.is_carry()) return carry_all(work, call, journal);
  if (call.action == Action::renew_copies) return renew_copies(work, call.overlays);
  // These take changes back, which a layer on top of the last copy could not express.
  if (call.drops_changes())
    CARREL_CHECK(remove_tree(resolve_against(parent_of(call.overlays), layout::kLastCopy)));
  if ((call.action == Action::discard || call.action == Action::try_discard) && call.paths.empty())
    return discard_all(work, call);
  if (call.action == Action::checkpoint) CARREL_CHECK(make_checkpoint(work, call.overlays));
  if (call.action == Action::try_undo) CARREL_CHECK(last_checkpoint(call.overlays));
  if (call.action == Action::undo) CARREL_CHECK(restore_checkpoint(work, call.overlays));
  if (call.action == Action::checkpoint || call.action == Action::try_undo ||
      call.action == Action::undo || call.action == Action::recover)
    return wire::ChangeReport();
  return ReviewMounts(work, call, journal).run();
}

}  // namespace
}  // namespace carrel::changes

namespace carrel::archives {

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

}  // namespace carrel::archives
