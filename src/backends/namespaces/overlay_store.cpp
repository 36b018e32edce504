#include "backends/namespaces/overlay_store.h"

#include "ipc/content_job.h"
#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "overlays/overlay.h"

namespace carrel::local {
namespace {

using ChangesAction = wire::ChangesCall::Action;

}  // namespace

OverlayFolders OverlayStore::folders_of(const std::string& disk, bool is_throwaway) {
  return {.review = concat(is_throwaway ? layout::kScratch : layout::kDisks, "/", disk, "/",
                           layout::kReview),
          .git = concat(layout::kGit, "/", disk, "/mounts"),
          .is_volatile = is_throwaway};
}

Task<bool> OverlayStore::has_writes(OverlayFolders folders, std::vector<OverlayMount> overlays) {
  const auto job = [&] {
    return std::ranges::any_of(overlays, [&](const OverlayMount& each) {
      return !overlays::Overlay::is_untouched(
          concat(folder_, "/", folders.of(each), "/", each.key()));
    });
  };
  co_return co_await worker_.run(job);
}

std::string OverlayStore::settled_mark(const wire::ChangesCall& call) const {
  return concat(folder_, "/", parent_of(call.overlays), "/", overlays::kSettledMark);
}

bool OverlayStore::has_nothing_for(const wire::ChangesCall& call) const {
  if (call.is_carry() && exists(settled_mark(call))) return true;
  const std::string folder = concat(folder_, "/", call.overlays);
  const auto is_untouched = [&](const std::string& name) {
    return overlays::Overlay::is_untouched(concat(folder, "/", name)) ||
           overlays::Overlay::is_of_toolchain(concat(folder, "/", name));
  };
  const bool needs_writes = call.action <= ChangesAction::readable_patch || call.is_carry() ||
                            call.action == ChangesAction::keep_worktrees;
  return needs_writes && call.paths.empty() &&
         std::ranges::all_of(names_in(folder), is_untouched) &&
         !exists(concat(folder_, "/", layout::kApplying, "/", call.disk));
}

Task<Result<wire::ChangeReport>> OverlayStore::run_job(wire::ChangesCall call) {
  const std::string draft = concat(layout::kScratch, "/", random_id());
  const wire::ContentCall content_call = std::move(call);
  auto report = co_await ask_content<wire::ChangeReport>(&loop_, content_call, folder_, draft);
  discard_(concat(folder_, "/", draft));
  co_return report;
}

Task<Result<wire::ChangeReport>> OverlayStore::perform(OverlayFolders folders, std::string disk,
                                                       wire::ChangesCall call) {
  call.overlays = call.is_carry() ? folders.git : folders.review;
  call.disk = std::move(disk);
  if (call.action == ChangesAction::renew_copies) {
    CARREL_CO_CHECK(co_await run_job(call));
    call.overlays = folders.git;
  }
  const auto job = [&] { return has_nothing_for(call); };
  const bool is_idle = co_await worker_.run(job);
  if (is_idle) co_return wire::ChangeReport();
  auto report = co_await run_job(call);
  const auto mark = [&] { return replace_file(settled_mark(call), "", 0600); };
  if (report && call.action == ChangesAction::carry_last) std::ignore = co_await worker_.run(mark);
  if (report || call.action != ChangesAction::apply) co_return report;
  // The process may have been killed half way.
  call.action = ChangesAction::recover;
  const auto recovered = co_await run_job(call);
  if (!recovered) co_return recovered;
  if (report.error().code == Code::io_error && !is_out_of_space(report.error()))
    report.error().hint =
        "the host has all of the changes or none; `carrel diff` shows what is left to apply";
  co_return report;
}

void OverlayStore::discard_git_folders(const std::string& disk) const {
  discard_(concat(folder_, "/", layout::kGit, "/", disk));
}

Task<> OverlayStore::recover(const std::set<std::string>* disks_in_use) {
  const auto list = [&] {
    return std::pair(names_in(concat(folder_, "/", layout::kApplying)),
                     names_in(concat(folder_, "/", layout::kGit)));
  };
  const auto found = co_await worker_.run(list);
  for (const std::string& disk : found.first) {
    const wire::ChangesCall call{.action = ChangesAction::recover};
    const OverlayFolders folders = folders_of(disk, false);
    const auto recovered = co_await perform(folders, disk, call);
    if (!recovered) log_error("could not conclude an apply: " + recovered.error().message);
  }
  for (const std::string& disk : found.second) {
    const wire::ChangesCall call{.action = ChangesAction::carry_last};
    const OverlayFolders folders = folders_of(disk, false);
    const auto carried = co_await perform(folders, disk, call);
    if (!carried) log_error("could not carry git's writes over: " + carried.error().message);
    if (carried && !disks_in_use->contains(disk)) discard_git_folders(disk);
  }
}

}  // namespace carrel::local
