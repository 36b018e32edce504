// The part of Disks that mounts volumes and makes copies.
#include <fcntl.h>
#include <sys/stat.h>

#include "backends/namespaces/disks.h"
#include "backends/namespaces/volume.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"

namespace carrel::local {

namespace {

Task<> unmount(Loop* loop, std::unique_ptr<Volume> volume) {
  const auto job = [&] {
    unmount_volume(std::move(*volume));
    return true;
  };
  co_await on_own_thread(loop, job);
}

}  // namespace

std::shared_ptr<Fd> Disks::share_mount(const std::string& disk, Volume volume) {
  const std::shared_ptr<Volume> owner(new Volume(std::move(volume)), [this](Volume* last) {
    loop_.spawn(unmount(&loop_, std::unique_ptr<Volume>(last)));
  });
  std::shared_ptr<Fd> shared(owner, &owner->mount);
  std::erase_if(mounts_, [](const auto& each) { return each.second.expired(); });
  mounts_[disk] = shared;
  return shared;
}

Task<Result<std::shared_ptr<Fd>>> Disks::mount(std::string disk) {
  const auto job = [&] {
    return mount_volume(resolve_against(path(layout::kDisks, disk), layout::kVolume));
  };
  CARREL_CO_TRY(Volume mounted, co_await on_own_thread(&loop_, job));
  co_return share_mount(disk, std::move(mounted));
}

Task<Result<std::shared_ptr<Fd>>> Disks::open(std::string disk) {
  if (const auto found = mounts_.find(disk); found != mounts_.end() && !found->second.expired()) {
    co_return found->second.lock();
  }
  CARREL_CO_TRY(const uint64_t volume, co_await inspect(disk));
  if (volume > 0) co_return co_await mount(disk);
  const auto job = [&] { return open_path(path(layout::kDisks, disk), O_PATH | O_DIRECTORY); };
  CARREL_CO_TRY(Fd folder, co_await quick_.run(job));
  co_return std::make_shared<Fd>(std::move(folder));
}

Task<Result<std::shared_ptr<Fd>>> Disks::draft_volume(std::string disk, uint64_t limit) {
  const auto job = [&]() -> Result<Volume> {
    CARREL_CHECK(make_directories(draft_path(disk), 0700));
    CARREL_TRY(Volume mounted,
               create_volume(resolve_against(draft_path(disk), layout::kVolume), limit));
    CARREL_CHECK(make_volume_ready(mounted.mount, ids_));
    return mounted;
  };
  Result<Volume> mounted = co_await on_own_thread(&loop_, job);
  if (mounted) co_return share_mount(disk, std::move(*mounted));
  discard_draft(disk);
  co_return std::unexpected(mounted.error());
}

Task<Result<>> Disks::fill_draft(std::shared_ptr<Fd> source, std::string draft,
                                 std::optional<uint64_t> limit) {
  ContentJob copy{.call = wire::CopyDisk{}, .input = std::move(source)};
  if (!limit) {
    CARREL_CO_CHECK(co_await run_content_job(&loop_, copy, folder_, draft_path(draft)));
    co_return Result<>();
  }
  CARREL_CO_TRY(const std::shared_ptr<Fd> volume, co_await draft_volume(draft, *limit));
  // The volume is attached nowhere, so the job reaches it through this process's descriptor.
  const std::string target = concat("/proc/", ::getpid(), "/fd/", volume->get(), "/.");
  const Result<Image> copied = co_await run_content_job(&loop_, copy, folder_, target);
  if (!copied) {
    co_return fail(
        Code::unenforceable,
        concat("the conversation's files cannot be put under limits.disk = ", format_size(*limit),
               ": ", copied.error().message),
        "they are unchanged; put the limit back and remove some, or reset the conversation");
  }
  const auto job = [&] {
    restore_spares(*volume);
    return sync_file_system(path_of(volume->get()));
  };
  co_return co_await on_own_thread(&loop_, job);
}

Task<> Disks::finish_start(std::shared_ptr<Fd> volume) {
  const auto job = [&] {
    restore_spares(*volume);
    return true;
  };
  co_await on_own_thread(&loop_, job);
}

Task<Result<std::vector<wire::FolderSize>>> Disks::measure(std::vector<std::string> disks) {
  return ask_content<std::vector<wire::FolderSize>>(&loop_, wire::MeasureFolders{std::move(disks)},
                                                    folder_, "");
}

Task<Result<>> Disks::sync() {
  const auto job = [&] { return sync_file_system(folder_); };
  co_return co_await on_own_thread(&loop_, job);
}

Task<Result<>> Disks::convert(std::string disk, std::optional<uint64_t> limit) {
  const std::string draft = random_id();
  // After the exchange below, the draft's path holds the old disk, which this then deletes.
  const AtExit discard_it([&] { discard_draft(draft); });
  const wire::ChangesCall list;
  CARREL_CO_TRY(const wire::ChangeReport review, co_await on_changes(disk, list));
  if (review.has_unapplied_work())
    co_return fail(Code::unapplied_changes,
                   "limits.disk cannot hold for the changes of an earlier review mount",
                   "remove the limit until you have kept all that `carrel diff` names, or give it "
                   "up with `carrel discard`");
  CARREL_CO_TRY(std::shared_ptr<Fd> source, co_await open(disk));
  CARREL_CO_CHECK(co_await fill_draft(std::move(source), draft, limit));
  CARREL_CO_CHECK(co_await sync());
  const auto job = [&]() -> Result<> {
    if (::renameat2(AT_FDCWD, draft_path(draft).c_str(), AT_FDCWD,
                    path(layout::kDisks, disk).c_str(), RENAME_EXCHANGE) == 0)
      return {};
    return fail_errno("replace", path(layout::kDisks, disk));
  };
  mounts_.erase(disk);
  CARREL_CO_CHECK(co_await quick_.run(job));
  sealed_.set_uses(disk, {});
  co_return Result<>();
}

Task<Result<std::shared_ptr<Fd>>> Disks::make_ready(std::string disk,
                                                    std::optional<uint64_t> limit) {
  CARREL_CO_TRY(const uint64_t size, co_await inspect(disk));
  if (size != (limit ? volume_size(*limit) : 0)) CARREL_CO_CHECK(co_await convert(disk, limit));
  if (!limit) co_return nullptr;
  // The volume is mounted anew for each start, because a mount can be attached only once.
  CARREL_CO_TRY(const std::shared_ptr<Fd> volume, co_await mount(disk));
  const auto job = [&] { return make_volume_ready(*volume, ids_); };
  CARREL_CO_CHECK(co_await on_own_thread(&loop_, job));
  co_return volume;
}

}  // namespace carrel::local
