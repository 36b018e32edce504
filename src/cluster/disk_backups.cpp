#include "cluster/disk_backups.h"

#include "lib/base/text.h"
#include "model/plan/layout.h"

namespace carrel::cluster {

Task<Result<>> DiskBackups::fetch_files(const ConversationLock* lock) {
  const std::string disk = lock->entry().row ? lock->entry().row->disk : "";
  if (!replicator_.has_bucket() || disk.empty() || replicator_.is_here(layout::kDisks, disk))
    co_return Result<>();
  CARREL_CO_TRY(auto saved, co_await trees_.find_saved_tree(std::string(layout::kDisks), disk));
  if (saved && saved->generation < lock->entry().row->generation) {
    Conversation next = *lock->entry().row;
    note_loss(next, went_back_to(saved->saved_ms, "its node no longer had the newer ones"));
    CARREL_CO_CHECK(co_await registry_.save(lock, next));
    saved->generation = next.generation;
    CARREL_CO_CHECK(co_await trees_.save_tree(*saved));
  }
  co_return co_await replicator_.obtain(layout::kDisks, disk);
}

void DiskBackups::files_changed(const ConversationKey& key) {
  if (!replicator_.has_bucket()) return;
  unsaved_.insert(key);
  became_unsaved.emit();
}

void DiskBackups::files_rewritten(const ConversationKey& key) {
  if (replicator_.has_bucket()) rewritten_.insert(key);
  files_changed(key);
}

Task<Result<std::map<std::string, int64_t>>> DiskBackups::disks_at_rest(
    const ConversationLock* lock) {
  std::map<std::string, int64_t> disks;
  const Conversation* stored = lock->row();
  if (stored == nullptr) co_return disks;
  CARREL_CO_TRY(const std::vector<Snapshot> snapshots,
                co_await conversations_.list_snapshots(lock->key()));
  for (const Snapshot& each : snapshots) disks[each.disk] = 0;
  if (!stored->awake) disks[stored->disk] = stored->generation;
  std::erase_if(disks, [this](const auto& each) {
    return each.first.empty() || !replicator_.is_here(layout::kDisks, each.first);
  });
  co_return disks;
}

// The lock is held while a disk is read, and not while the bucket is waited for.
Task<Result<bool>> DiskBackups::save_one_disk(ConversationKey key) {
  std::optional<Archive> archive;
  std::pair<std::string, int64_t> chosen;
  {
    CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(key));
    CARREL_CO_TRY(const auto disks, co_await disks_at_rest(&lock));
    for (const auto& [disk, generation] : disks) {
      CARREL_CO_TRY(const auto saved,
                    co_await trees_.find_saved_tree(std::string(layout::kDisks), disk));
      const bool is_rewritten = disk == lock.row()->disk && rewritten_.erase(key) > 0;
      if (saved && saved->generation >= generation && !is_rewritten) continue;
      CARREL_CO_TRY(const auto files, co_await deps_.disks.open(disk));
      CARREL_CO_TRY(archive, co_await replicator_.pack(files, true));
      chosen = {disk, generation};
      break;
    }
  }
  if (!archive) co_return false;
  CARREL_CO_TRY(SavedTree tree,
                co_await replicator_.upload(*archive, layout::kDisks, chosen.first));
  tree.generation = chosen.second;
  CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(key));
  // The conversation may have been reset or removed during the upload.
  if (!replicator_.is_here(layout::kDisks, tree.name)) {
    CARREL_CO_CHECK(co_await trees_.schedule_deletion(tree.object, 0));
    co_return true;
  }
  CARREL_CO_CHECK(co_await trees_.save_tree(tree));
  deps_.event_log.record(
      key, "saved",
      Details()
          .add("generation", tree.generation)
          .add("snapshot", lock.row() == nullptr || lock.row()->disk != tree.name));
  co_return true;
}

Task<Result<>> DiskBackups::save_files() {
  Result<> outcome;
  for (const ConversationKey& key : std::set(unsaved_)) {
    if (unsaved_.erase(key) == 0) continue;
    const bool was_rewritten = rewritten_.contains(key);
    Result<bool> more = true;
    while (more.value_or(false)) more = co_await save_one_disk(key);
    if (more) continue;
    if (was_rewritten) rewritten_.insert(key);
    unsaved_.insert(key);
    outcome = fail(more.error().code,
                   concat("the files of ", quote(key.id), " are not saved: ", more.error().message),
                   more.error().hint);
    // The remaining conversations would fail in the same way.
    if (is_retryable(more.error().code)) break;
  }
  co_return outcome;
}

}  // namespace carrel::cluster
