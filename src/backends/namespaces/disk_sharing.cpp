// The part of Disks that shares sealed layers among disks.
#include <fcntl.h>

#include "backends/namespaces/disks.h"
#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/environment/providers.h"
#include "model/plan/default_limits.h"
#include "model/plan/layout.h"

namespace carrel::local {

void Disks::sweep_sealed_layers(const std::set<std::string>& disks_in_use) {
  const std::vector<std::string> layers = names_in(path(layout::kSealed, ""));
  if (layers.empty()) return;
  const std::vector<std::string> disks = names_in(path(layout::kDisks, ""));
  // A disk that is missing, or that cannot be read, may need any of the layers once it is put
  // right.
  bool knows_all = std::ranges::all_of(disks_in_use, [&](const std::string& disk) {
    return disk.empty() || is_remote_disk(disk) || std::ranges::binary_search(disks, disk);
  });
  for (const std::string& disk : disks) {
    const auto uses = SealedLayers::read_uses(path(layout::kDisks, disk));
    if (uses) sealed_.set_uses(disk, *uses);
    knows_all = knows_all && (uses || uses.error().code == Code::not_found);
  }
  knows_all ? sealed_.sweep() : sealed_.set_uses("the disks that cannot be read", layers);
}

Task<Result<>> Disks::recount(std::string disk, std::string folder) {
  const auto job = [&] { return SealedLayers::read_uses(folder); };
  CARREL_CO_TRY(overlays::LayerNames uses, co_await quick_.run(job));
  sealed_.set_uses(disk, std::move(uses));
  co_return Result<>();
}

Task<Result<std::string>> Disks::draft_copy(std::string disk, bool is_running) {
  const std::string draft = random_id();
  CARREL_CO_TRY(const uint64_t volume, co_await inspect(disk));
  CARREL_CO_TRY(const std::shared_ptr<Fd> source, co_await open(disk));
  sealed_.begin_copy();
  const AtExit end_copy([this] { sealed_.end_copy(); });
  AtExit discard_it([&] { discard_draft(draft); });
  // The files of a volume are on a file system of their own, and can only be copied.
  ContentJob job{.call = wire::ShareDisk{is_running}, .input = source};
  if (volume > 0) job.call = wire::CopyDisk{};
  const Result<Image> copied = co_await run_content_job(&loop_, job, folder_, draft_path(draft));
  // If the source cannot be counted, the draft's count has to keep the layers that it may name.
  const Result<> counted = co_await recount(draft, draft_path(draft));
  const Result<> source_counted = co_await recount(disk, path(layout::kDisks, disk));
  if (!source_counted) discard_it.dismiss();
  CARREL_CO_CHECK(copied);
  CARREL_CO_CHECK(counted);
  CARREL_CO_CHECK(source_counted);
  if (is_running) {
    const wire::ChangesCall keep{.action = wire::ChangesCall::Action::keep_worktrees,
                                 .copied_from = concat(layout::kDisks, "/", disk)};
    const OverlayFolders folders{
        .review = concat(path_within(draft_path(draft), folder_), "/", layout::kReview)};
    CARREL_CO_CHECK(co_await overlays_.perform(folders, draft, keep));
  }
  discard_it.dismiss();
  co_return draft;
}

Task<Result<>> Disks::unshare_hard_links(std::string disk) {
  CARREL_CO_TRY(const std::shared_ptr<Fd> files, co_await open(disk));
  const auto plan = [&]() -> std::optional<wire::UnshareHardLinks> {
    if (std::ranges::all_of(overlays::uppers_of(files->get()),
                            std::bind_front(overlays::has_own_hard_links, files->get())))
      return std::nullopt;
    const DiskRoom room = room_on_disk(folder_);
    // Near a full disk, a small copy may still use the reserve, so that files can be deleted.
    return wire::UnshareHardLinks{room.free - std::min(room.free / 2, disk_reserve(room.total))};
  };
  const std::optional<wire::UnshareHardLinks> call = co_await quick_.run(plan);
  if (!call) co_return Result<>();
  const std::string draft = random_id();
  const ContentJob job{.call = *call, .input = files};
  const Result<Image> copied = co_await run_content_job(&loop_, job, folder_, draft_path(draft));
  discard_draft(draft);
  CARREL_CO_CHECK(co_await recount(disk, path(layout::kDisks, disk)));
  CARREL_CO_CHECK(copied);
  co_return Result<>();
}

Task<Result<>> Disks::add_sealed_layers(SandboxLayout* sandbox_layout) {
  const std::string disk = sandbox_layout->existing_disk;
  const std::string folder = path(layout::kDisks, disk);
  if (const overlays::LayerNames own = sealed_.reserve(disk); !own.empty()) {
    CARREL_CO_TRY(const std::shared_ptr<Fd> files, co_await open(disk));
    const ContentJob job{.call = wire::TakeOverLayers{own}, .input = files};
    const Result<Image> taken = co_await run_content_job(&loop_, job, folder_, draft_path(disk));
    // The disk shows the same files wherever that stopped.
    if (!taken)
      log_error(concat("could not merge the layers of ", folder, ": ", taken.error().message));
    CARREL_CO_CHECK(co_await recount(disk, folder));
  }
  const auto lower_folders = [&](std::string_view upper) -> Result<std::string> {
    CARREL_TRY(const auto layers, overlays::read_stack(AT_FDCWD, resolve_against(folder, upper)));
    for (const std::string& layer : layers) {
      if (const std::string sealed = path(layout::kSealed, layer); !exists(sealed))
        return fail(Code::not_found,
                    concat("the conversation's files are missing from ", quote(sealed)),
                    "put them back, or start afresh with `carrel reset`");
    }
    return overlays::as_lower_folders(layers);
  };
  const auto job = [&]() -> Result<> {
    CARREL_TRY(sandbox_layout->sealed_root, lower_folders(layout::kRootLayer));
    CARREL_TRY(sandbox_layout->sealed_usr, lower_folders(layout::kUsrLayer));
    return {};
  };
  // This names a missing layer better than the copy would.
  CARREL_CO_CHECK(co_await quick_.run(job));
  if (!sealed_.has_uses(disk)) co_return Result<>();
  co_return co_await unshare_hard_links(disk);
}

}  // namespace carrel::local
