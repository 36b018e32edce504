#pragma once

#include "backends/namespaces/foreign_scans.h"
#include "backends/namespaces/git_surveys.h"
#include "backends/namespaces/npm_indexes.h"
#include "backends/namespaces/source_watches.h"
#include "lib/async/keyed_mutex.h"
#include "model/policy/boundary.h"

namespace carrel::local {

// Runs locate_sources() off the loop. A source may be on a file system that hangs, so a caller
// waits only behind callers with the very same sources, and those tie up one thread between them.
class SourceLocator {
 public:
  // `folder` is the local provider's.
  SourceLocator(Loop& loop, const std::string& folder, SourceWatches& watches);

  Task<Result<std::vector<MountSource>>> locate(const Boundary* boundary, bool is_attached);

 private:
  Task<Result<std::vector<MountSource>>> locate_on(Worker* thread, const Boundary* boundary,
                                                   bool is_attached);

  Loop& loop_;
  std::string state_folder_;
  SourceWatches& watches_;
  GitSurveys surveys_;
  ForeignScans foreign_scans_{loop_};
  NpmIndexes npm_indexes_;
  KeyedMutex same_sources_;
  std::vector<std::unique_ptr<Worker>> idle_threads_;
};

}  // namespace carrel::local
