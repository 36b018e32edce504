#pragma once

#include "lib/async/keyed_mutex.h"
#include "model/policy/boundary.h"

namespace carrel::local {

// Runs locate_sources() off the loop. A source may be on a file system that hangs, so a caller
// waits only behind callers with the very same sources, and those tie up one thread between them.
class SourceLocator {
 public:
  explicit SourceLocator(Loop& loop) : loop_(loop), same_sources_(loop) {}

  Task<Result<std::vector<MountSource>>> locate(const Boundary* boundary, std::string state_folder);

 private:
  Loop& loop_;
  KeyedMutex same_sources_;
  std::vector<std::unique_ptr<Worker>> idle_threads_;
};

}  // namespace carrel::local
