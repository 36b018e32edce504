#pragma once

#include <sys/types.h>

#include <optional>

#include "lib/async/loop.h"

namespace carrel {

// A child process of the daemon. The owner must reap it with wait().
class Child {
 public:
  Child(Loop& loop, pid_t pid);

  void kill() const;
  // Reaps the child. Returns its exit status, or 128 + N if signal N killed it. Call this once.
  Task<int> wait();

 private:
  Loop& loop_;
  // Zero once the child has been reaped.
  pid_t pid_;
  // A pidfd. Without a descriptor to spare there is none, and wait() polls.
  std::optional<WatchedFd> handle_;
};

}  // namespace carrel
