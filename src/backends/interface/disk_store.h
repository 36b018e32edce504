#pragma once

#include "ipc/link.h"
#include "lib/async/loop.h"
#include "protocol/change_calls.h"
#include "protocol/tree_calls.h"

namespace carrel {

// Manages the disks that machines leave behind. A disk is one machine's files, under the name that
// Machine::disk() returned.
class DiskStore {
 public:
  DiskStore() = default;
  DiskStore(const DiskStore&) = delete;
  DiskStore& operator=(const DiskStore&) = delete;
  virtual ~DiskStore() = default;

  // Returns the folder that holds the disk's layers, to copy from.
  virtual Task<Result<std::shared_ptr<Fd>>> open(std::string disk) = 0;
  // Deletes the disk. The machine that used it must have ended.
  virtual Task<Result<>> remove(std::string disk) = 0;
  // Notes the host's version of each path that the disk's review mounts cover with their own,
  // and the host's folders that are to go with the disk, `made`.
  virtual Task<Result<>> note_covered_files(std::string disk, std::vector<std::string> made) = 0;
  // False if the host has since changed one of those paths, or removed one of those folders.
  virtual Task<bool> are_covered_files_unchanged(std::string disk) = 0;
  // These two are for local disks that no conversation has, and that no machine is using.
  virtual Task<Result<>> rename(std::string disk, std::string name) = 0;
  virtual Task<std::vector<std::string>> list(std::string prefix) = 0;

  // Makes a new disk with the files of `disk`, and returns its name. The two share what they can.
  // If a machine is running on `disk`, it must be frozen. The new disk is a draft until
  // keep_draft(). After a crash, a draft is kept if the database names it, and otherwise deleted.
  virtual Task<Result<std::string>> draft_copy(std::string disk, bool is_running) = 0;
  virtual Task<Result<>> keep_draft(std::string disk) = 0;
  virtual void discard_draft(const std::string& disk) = 0;
  // Performs the call on the disk's review mounts, or on its git folders.
  virtual Task<Result<wire::ChangeReport>> on_changes(std::string disk, wire::ChangesCall call) = 0;

  // The room that each local disk takes, and each kind of thing that is stored beside them.
  virtual Task<Result<std::vector<wire::FolderSize>>> measure(std::vector<std::string> disks) = 0;

  // Notes in a local disk whose it is, for a person who has lost the database.
  virtual void label(const std::string& disk, std::string owner) = 0;

  // Until end_backup(), remove() leaves each disk in place, so that it can still be copied.
  virtual Task<Result<wire::WriteBackup>> begin_backup() = 0;
  // The values of `call.disks` are drafts.
  virtual Task<Result<>> write_backup(wire::WriteBackup call, std::shared_ptr<Fd> file,
                                      Cancellation* cancellation) = 0;
  virtual void end_backup(const wire::WriteBackup& call) = 0;

  // Returns when all disks are safe from a power cut.
  virtual Task<Result<>> sync() = 0;
};

}  // namespace carrel
