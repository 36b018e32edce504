#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/base/result.h"

namespace carrel {

// One path of a review mount that the sandbox has changed.
struct Change {
  enum class Kind : uint8_t { added, modified, deleted, last = deleted };
  // The mount's target, and the path from the top of the mount. A folder's path ends in a slash. A
  // folder is a change of its own only if nothing in it is, or if its mode was changed.
  std::string mount;
  std::string path;
  Kind kind = Kind::added;
  bool is_ignored = false;
  // The host would run it without being asked.
  bool is_sensitive = false;
  // Counted only for a diffstat.
  uint64_t lines_added = 0;
  uint64_t lines_removed = 0;
  CARREL_FIELDS(mount, path, kind, is_ignored, is_sensitive, lines_added, lines_removed)
};

std::string_view change_name(Change::Kind kind);

// What a summary says of a list of changes, however long that is.
struct ChangeSummary {
  // These three leave out ignored files.
  uint64_t added = 0;
  uint64_t modified = 0;
  uint64_t deleted = 0;
  uint64_t ignored = 0;
  uint64_t sensitive = 0;
  // At most `most` of the changes that are not ignored: deletions, then sensitive files, then the
  // rest.
  std::vector<Change> listed;

  uint64_t total() const { return added + modified + deleted; }
};

ChangeSummary summarize(std::span<const Change> changes, size_t most);
// Such as "2 deleted, 1 modified, and 140 ignored".
std::string count_changes(const ChangeSummary& summary);
// One line for each listed change, and one that counts the others. All are safe for a terminal.
std::vector<std::string> summary_lines(const ChangeSummary& summary);

}  // namespace carrel
