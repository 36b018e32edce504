#include "programs/content/changes/carry_call.h"
#include "programs/content/file_view.h"
#include "programs/content/privileges.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/content/changes/apply.h"
#include "programs/content/changes/journal.h"
#include "programs/content/changes/upper_layer.h"
#include "programs/content/git/carry.h"
#include "programs/content/git/open_files.h"

namespace carrel::changes {
namespace {

using overlays::Overlay;

// A file in an overlay's folder: something waits for the sandbox to end.
constexpr std::string_view kPartialMark = "partial";

Result<> mark_carried(const Overlay& overlay, bool is_partial) {
  CARREL_CHECK(overlays::write_own_file(overlay.folder(), std::string(kPartialMark),
                                        is_partial ? "yes" : ""));
  return overlays::write_own_file(overlay.folder(), std::string(overlays::kCarriedMark),
                                  overlay.fingerprint());
}

// Writes the files of a submodule that the sandbox has checked out. Its .git files come later.
Result<MountChanges> write_submodule(Overlay overlay, const std::string& journal) {
  CARREL_TRY(MountChanges mount, find_differences(std::move(overlay), {}));
  const auto takes = [](const MountChanges&, const Difference& each) {
    return !each.ours.exists() || each.ours.has_content() || each.ours.is_folder();
  };
  const Result<Applied> applied = apply({.mounts = {&mount, 1},
                                         .takes = takes,
                                         .force = true,
                                         .keeps_upper = true,
                                         .journal = journal});
  CARREL_CHECK(conclude(journal));
  CARREL_CHECK(applied);
  // The upper layer keeps these files, so from now on they are compared with what the host got.
  for (const Difference& each : mount.differences) {
    if (each.is_change && !each.is_contested) mount.overlay.forget_bases(each.path, false);
  }
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  CARREL_CHECK(mount.overlay.mark_refreshed(now));
  CARREL_CHECK(mount.overlay.record_bases());
  return mount;
}

Result<> link_submodule(const MountChanges& mount, std::vector<std::string>& remarks) {
  const Overlay& overlay = mount.overlay;
  for (const std::string& path : mount.git_entries) {
    const std::string text = overlay.read_merged(path).value_or("");
    const std::string on_host = concat(overlay.mount().source, "/", path);
    const Fd folder = overlays::open_folder(overlay.host(), overlays::folder_of(path));
    if (overlays::look(overlay.host(), path).exists()) continue;
    struct stat owner{};
    if (!git::module_named_by(text, parent_of(on_host), overlay.mount().work_tree) ||
        ::fstat(folder.get(), &owner) != 0) {
      remarks.push_back(concat(
          quote(on_host), " stays in the sandbox, since the host's git would follow its settings"));
      continue;
    }
    CARREL_TRY(PendingFile file, PendingFile::create(folder.get(), ".git", 0644));
    if (write_fully(file.fd(), text) != 0 ||
        (::geteuid() == 0 && ::fchown(file.fd(), owner.st_uid, owner.st_gid) != 0))
      return fail_errno("write", on_host);
    CARREL_CHECK(file.commit());
  }
  return mark_carried(overlay, false);
}

}  // namespace

Result<wire::ChangeReport> carry_all(const content::Work& work, const wire::ChangesCall& call,
                                     const std::string& journal) {
  const bool has_ended = call.action == wire::ChangesCall::Action::carry_last;
  CARREL_TRY(const Fd scratch_folder, work.make_draft("git"));
  CARREL_TRY(const std::string scratch, absolute_path(work.draft("git")));
  CARREL_TRY(const Fd all, open_path(call.overlays, O_PATH | O_DIRECTORY));
  std::vector<Overlay> git_folders;
  std::vector<MountChanges> submodules;
  std::vector<std::string> writable{scratch};
  std::vector<std::string> finished;
  for (const std::string& name : names_in(call.overlays)) {
    Result<Overlay> overlay = Overlay::open(concat(call.overlays, "/", name));
    // A git folder that the host has replaced takes its private writes with it.
    if (!overlay && overlay.error().code == Code::conflict) continue;
    if (!overlay) return std::unexpected(overlay.error());
    const bool is_submodule = overlay->mount().kind == OverlayMount::Kind::submodule;
    if (is_submodule && has_ended) finished.push_back(name);
    if (!overlay->mount().is_carried() ||
        (overlay->fingerprint() == overlay->read_mark(overlays::kCarriedMark) &&
         (!has_ended || overlay->read_mark(kPartialMark).empty())))
      continue;
    if (is_submodule) {
      CARREL_TRY(MountChanges written, write_submodule(std::move(*overlay), journal));
      submodules.push_back(std::move(written));
    } else {
      writable.push_back(overlay->mount().source);
      git_folders.push_back(std::move(*overlay));
    }
  }
  if (!git_folders.empty()) CARREL_CHECK(content::confine_writes(writable));
  CARREL_CHECK(content::drop_privileges(content::Reach::files));
  wire::ChangeReport report;
  for (Overlay& overlay : git_folders) {
    const git::OpenFiles open = has_ended ? git::OpenFiles() : git::find_open_files(overlay);
    report.is_deferred = report.is_deferred || open.is_git_busy;
    if (open.is_git_busy) continue;
    CARREL_CHECK(overlay.record_bases());
    git::Carry carry{overlay, scratch, overlays::open_folder(scratch_folder.get(), ""), has_ended,
                     open.has_objects};
    const Result<> carried = carry_over(carry);
    git::give_to_owner(overlay.mount().source);
    CARREL_CHECK(tidy(overlay, !has_ended));
    CARREL_CHECK(carried);
    CARREL_CHECK(mark_carried(overlay, !has_ended));
    std::ranges::move(carry.remarks, std::back_inserter(report.remarks));
  }
  for (const MountChanges& mount : submodules) CARREL_CHECK(link_submodule(mount, report.remarks));
  // The next sandbox sees a submodule that is checked out without an overlay.
  for (const std::string& name : finished) CARREL_CHECK(remove_tree(path_of(all.get(), name)));
  return report;
}

}  // namespace carrel::changes
