#pragma once

#include <map>

#include "lib/async/loop.h"

namespace carrel::local {

// Tells whether the host has changed a review mount's source. Showing the host's edits empties the
// overlay's caches, after which `git status` is several times slower, so it is done only if needed.
class SourceWatches {
 public:
  explicit SourceWatches(Loop& loop) : worker_(loop) {}

  // Returns a number that changes whenever an entry in `source` is made, removed, renamed or given
  // another mode. Returns zero if that cannot be told, as during the first walk of the source.
  uint64_t version_of(const std::string& source);

 private:
  struct Watch;

  Worker worker_;
  std::map<std::string, std::shared_ptr<Watch>> watches_;
  uint64_t last_version_ = 0;
};

}  // namespace carrel::local
