#pragma once

#include "programs/content/changes/differences.h"

namespace carrel::changes {

inline constexpr size_t kLargestPatch = size_t{256} << 20U;

struct FilePatch {
  // Empty for what a patch cannot express: a folder, a special file, or a mode that git ignores.
  std::string text;
  uint64_t lines_added = 0;
  uint64_t lines_removed = 0;
};

// Returns the change in git's format. The text holds no character that could drive a terminal: a
// file with one is given as a binary patch, or with `is_for_reading` has it escaped.
Result<FilePatch> patch_of(const MountChanges& mount, const Difference& difference,
                           bool is_for_reading, uint64_t largest_compared);

}  // namespace carrel::changes
