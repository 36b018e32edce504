#pragma once

#include <set>

#include "backends/namespaces/folder_watches.h"
#include "backends/namespaces/source_watches.h"
#include "model/plan/mount_plan.h"
#include "protocol/change_calls.h"

namespace carrel::local {

// The folders that hold what sandboxes have written to their overlays, and the jobs on them.
class OverlayStore {
 public:
  // `discard` deletes a tree in the background.
  OverlayStore(Loop& loop, std::string folder, std::function<void(std::string)> discard)
      : loop_(loop),
        folder_(std::move(folder)),
        discard_(std::move(discard)),
        worker_(loop),
        watches_(loop) {}

  static OverlayFolders folders_of(const std::string& disk, bool is_throwaway);

  SourceWatches& watches() { return watches_; }
  FolderWatches& folder_watches() { return folder_watches_; }
  Task<bool> has_writes(OverlayFolders folders, std::vector<OverlayMount> overlays);
  Task<Result<wire::ChangeReport>> perform(OverlayFolders folders, std::string disk,
                                           wire::ChangesCall call);
  void discard_git_folders(const std::string& disk) const;

  // After a crash: concludes each apply, and carries over what was committed in rw mounts.
  Task<> recover(const std::set<std::string>* disks_in_use);

 private:
  std::string settled_mark(const wire::ChangesCall& call) const;
  // Whether the call can be answered without a process.
  bool has_nothing_for(const wire::ChangesCall& call) const;
  Task<Result<wire::ChangeReport>> run_job(wire::ChangesCall call);

  Loop& loop_;
  std::string folder_;
  std::function<void(std::string)> discard_;
  Worker worker_;
  SourceWatches watches_;
  FolderWatches folder_watches_{loop_};
};

}  // namespace carrel::local
