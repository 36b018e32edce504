#pragma once

#include <sys/types.h>

#include "lib/async/loop.h"

namespace carrel {

// A child process of the daemon, watched through a pidfd. The owner must reap it with wait().
class Child {
 public:
  Child(Loop& loop, pid_t pid);

  void kill() const;
  // Reaps the child. Returns its exit status, or 128 + N if signal N killed it. Call this once.
  Task<int> wait();

 private:
  pid_t pid_;
  WatchedFd handle_;
};

}  // namespace carrel
