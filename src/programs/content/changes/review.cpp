#include "programs/content/changes/review.h"

#include <sys/mount.h>
#include <sys/statvfs.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "programs/content/changes/host_history.h"
#include "programs/content/changes/patch.h"

namespace carrel::changes {
namespace {

std::string find_scratch(const content::Work& work) {
  const std::string in_memory = concat(layout::kNewRoot, "/rules");
  return exists(in_memory) ? in_memory : work.draft("rules");
}

Result<> open_mounts(Review& review) {
  const std::string scratch = find_scratch(review.work);
  for (const std::string& name : names_in(review.call.overlays)) {
    const std::string folder = concat(review.call.overlays, "/", name);
    if (overlays::Overlay::is_of_toolchain(folder)) continue;
    Result<overlays::Overlay> overlay = overlays::Overlay::open(folder);
    if (!overlay && overlays::Overlay::is_untouched(folder)) continue;
    if (!overlay) return std::unexpected(overlay.error());
    if (overlay->mount().kind == OverlayMount::Kind::review_git) {
      review.outside.push_back(std::move(*overlay));
      continue;
    }
    CARREL_TRY(MountChanges mount, find_differences(std::move(*overlay), review.call.hidden));
    review.mounts.push_back(std::move(mount));
  }
  for (MountChanges& mount : review.mounts) {
    compare_with_history(mount, review.outside);
    const auto read_index = [&] {
      return SandboxRepository::of(mount.overlay, review.outside)
          .and_then(&SandboxRepository::written_index);
    };
    CARREL_CHECK(classify(mount, review.call, concat(scratch, "/", mount.overlay.mount().key()),
                          read_index));
  }
  std::ranges::sort(review.mounts, {},
                    [](const MountChanges& each) { return each.overlay.mount().target; });
  return {};
}

}  // namespace

std::vector<overlays::Overlay> open_overlays(const std::string& folder) {
  std::vector<overlays::Overlay> opened;
  for (const std::string& name : names_in(folder)) {
    const std::string stored = concat(folder, "/", name);
    if (overlays::Overlay::is_of_toolchain(stored)) continue;
    if (Result<overlays::Overlay> overlay = overlays::Overlay::open(stored))
      opened.push_back(std::move(*overlay));
  }
  return opened;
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

Result<wire::ChangeReport> run_review(const content::Work& work, const wire::ChangesCall& call,
                                      const std::string& journal, ReviewAction* action) {
  Review review{work, call, journal};
  CARREL_CHECK(open_mounts(review));
  CARREL_TRY(review.selection, Selection::of(review.mounts, call.paths));
  CARREL_CHECK(action(review));
  return std::move(review.report);
}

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

}  // namespace carrel::changes
