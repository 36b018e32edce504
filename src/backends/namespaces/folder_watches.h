#pragma once

#include <map>

#include "backends/interface/runtime.h"

namespace carrel::local {

// Tells sandboxes at once of the entries that are made or written in the host's folders. It is a
// best effort: the kernel has a limit on watches, and does not see what another machine does.
class FolderWatches {
 public:
  explicit FolderWatches(Loop& loop) : loop_(loop), worker_(loop) {}

  // Replaces the owner's earlier watch. With no folders, it ends that.
  void set(const void* owner, std::vector<std::string> folders, Machine::FolderListener listener);

 private:
  struct Watch {
    std::vector<std::string> folders;
    Machine::FolderListener listener;
    bool is_new = true;
  };

  Task<> update();
  Task<> read_events(std::shared_ptr<WatchedFd> events);

  Loop& loop_;
  std::map<const void*, Watch> watches_;
  // By inotify's watch descriptors.
  std::multimap<int, const void*> owners_;
  std::shared_ptr<WatchedFd> events_;
  bool is_stale_ = false;
  bool is_updating_ = false;
  Worker worker_;
};

}  // namespace carrel::local
