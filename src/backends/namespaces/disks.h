#pragma once

#include <map>
#include <set>
#include <string>

#include "backends/interface/disk_store.h"
#include "backends/namespaces/overlay_store.h"
#include "backends/namespaces/sealed_layers.h"
#include "backends/namespaces/volume.h"
#include "ipc/content_job.h"
#include "model/plan/plan.h"

namespace carrel::local {

// The folders that hold sandboxes' files. Whatever is under scratch/ may be deleted once its
// sandbox has ended, so a deletion that a crash cut short is finished by the next sweep.
//
// A copied disk or a new volume stays under scratch/ as a draft until the database names it. If the
// daemon crashes after that but before keep_draft(), sweep() moves the draft into place.
class Disks final : public DiskStore {
 public:
  Disks(Loop& loop, std::string folder)
      : loop_(loop), folder_(std::move(folder)), quick_(loop), janitor_(loop) {}

  // prepare(), sweep() and sweep_images() block, and are called at start-up.
  Result<> prepare(const HostIds& ids);
  void sweep(const std::set<std::string>& disks_in_use);
  void sweep_images(const std::string& image_in_use);

  Task<Result<>> require_layers(const Image* image);
  Task<Result<>> make_build_caches(std::vector<BuildMount> mounts);
  Task<Result<>> complete_usr(std::string host_image);

  // Prepares a stored disk for a sandbox that is about to start. If the disk was made for another
  // size limit, its files are first moved to a disk with `limit`. Returns the mounted volume, or
  // null if there is no limit.
  Task<Result<std::shared_ptr<Fd>>> make_ready(std::string disk, std::optional<uint64_t> limit);
  // Gives the layout of a sandbox that is about to start its disk's sealed layers. Those that no
  // other disk uses any more first become writable again, so that deleting a file frees its room.
  Task<Result<>> add_sealed_layers(SandboxLayout* sandbox_layout);
  Task<Result<std::shared_ptr<Fd>>> draft_volume(std::string disk, uint64_t limit);

  // Restores the volume's spare folders. Call this once the volume's sandbox has started.
  Task<> finish_start(std::shared_ptr<Fd> volume);

  Task<Result<std::shared_ptr<Fd>>> open(std::string disk) override;
  Task<Result<std::string>> draft_copy(std::string disk, bool is_running) override;
  Task<Result<wire::ChangeReport>> on_changes(std::string disk, wire::ChangesCall call) override;
  Task<Result<wire::ChangeReport>> on_changes(OverlayFolders folders, std::string disk,
                                              wire::ChangesCall call);
  OverlayStore& overlays() { return overlays_; }
  Task<Result<std::vector<wire::FolderSize>>> measure(std::vector<std::string> disks) override;
  void label(const std::string& disk, std::string owner) override;
  Task<Result<wire::WriteBackup>> begin_backup() override;
  Task<Result<>> write_backup(wire::WriteBackup call, std::shared_ptr<Fd> file,
                              Cancellation* cancellation) override;
  void end_backup(const wire::WriteBackup& call) override;
  Task<Result<>> sync() override;
  Task<Result<>> keep_draft(std::string disk) override;
  void discard_draft(const std::string& disk) override;

  Task<Result<>> note_covered_files(std::string disk, std::vector<std::string> made) override;
  Task<bool> are_covered_files_unchanged(std::string disk) override;
  Task<Result<>> rename(std::string disk, std::string name) override;
  Task<std::vector<std::string>> list(std::string prefix) override;
  Task<Result<>> remove(std::string disk) override;
  void discard_scratch(const std::string& sandbox);
  void discard_blank(const std::string& disk);

 private:
  std::string path(std::string_view kind, std::string_view name) const;
  std::string draft_path(std::string_view disk) const;
  void discard(std::string tree);
  // Returns the size of the disk's volume, or zero if the disk is plain folders. Fails if the
  // disk's files are missing, so that they are not mistaken for an empty workspace.
  Task<Result<uint64_t>> inspect(std::string disk);
  std::shared_ptr<Fd> share_mount(const std::string& disk, Volume volume);
  Task<Result<std::shared_ptr<Fd>>> mount(std::string disk);
  Task<Result<>> fill_draft(std::shared_ptr<Fd> source, std::string draft,
                            std::optional<uint64_t> limit);
  Task<Result<>> convert(std::string disk, std::optional<uint64_t> limit);
  Task<Result<>> unshare_hard_links(std::string disk);
  // Reads which sealed layers the disk in `folder` uses now.
  Task<Result<>> recount(std::string disk, std::string folder);
  Task<> remove_later(std::string disk);
  void sweep_sealed_layers(const std::set<std::string>& disks_in_use);

  Loop& loop_;
  std::string folder_;
  HostIds ids_;
  std::map<std::string, std::weak_ptr<Fd>> mounts_;
  size_t backups_ = 0;
  std::vector<std::string> removed_during_backups_;
  // Two threads, so that no caller waits behind the deletion of a large tree.
  Worker quick_;
  Worker janitor_;
  Mutex mirroring_{loop_};
  SealedLayers sealed_{folder_, [this](std::string tree) { discard(std::move(tree)); }};
  OverlayStore overlays_{loop_, folder_, [this](std::string tree) { discard(std::move(tree)); }};
};

}  // namespace carrel::local
