#pragma once

#include <map>

#include "lib/async/loop.h"

namespace carrel::local {

// Follows the folders of review mounts' sources. Showing the host's edits empties an overlay's
// caches, and keeping hard links whole makes each write wait for the guest, so each is done only if
// needed.
class SourceWatches {
 public:
  explicit SourceWatches(Loop& loop) : loop_(loop), worker_(loop) {}

  // Returns a number that changes whenever an entry in `source` is made, removed, renamed or given
  // another mode. Returns zero if that cannot be told, as during the first walk of the source.
  uint64_t version_of(const std::string& source);
  // Whether a file has several names within `source`. True if that cannot be told quickly.
  Task<bool> may_have_hard_links(std::string source);

 private:
  struct Watch;

  // Returns null if too many sources are watched.
  std::shared_ptr<Watch> current_watch_of(const std::string& source);
  void walk(std::shared_ptr<Watch> watch, const std::string& source);

  Loop& loop_;
  Worker worker_;
  std::map<std::string, std::shared_ptr<Watch>> watches_;
  uint64_t last_version_ = 0;
};

}  // namespace carrel::local
