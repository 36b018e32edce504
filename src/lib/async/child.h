#pragma once

#include <sys/types.h>

#include "lib/async/loop.h"

namespace carrel {

// A process that the daemon has started, and must reap.
class Child {
 public:
  Child(Loop& loop, pid_t pid);

  void kill() const;
  // Returns its status as a shell gives it. Call this once.
  Task<int> wait();

 private:
  pid_t pid_;
  WatchedFd handle_;
};

}  // namespace carrel
