#pragma once

#include "lib/async/keyed_mutex.h"
#include "lib/base/result.h"

namespace carrel::local {

// Keeps, for each of the user's npm caches, a layer with a copy of its index that has no
// credentials. All sandboxes share it.
class NpmIndexes {
 public:
  // `folder` is the local provider's.
  NpmIndexes(Loop& loop, std::string folder)
      : loop_(loop), folder_(std::move(folder)), same_cache_(loop) {}

  // From the local provider's folder.
  static std::string layer_of(const std::string& cache);
  // Copies the index if npm has stored anything since the last copy.
  Task<> refresh(std::string cache, Worker* thread);

 private:
  Loop& loop_;
  std::string folder_;
  KeyedMutex same_cache_;
};

}  // namespace carrel::local
