#pragma once

#include <functional>

#include "programs/content/git/library.h"

namespace carrel::git {

// An index in a scratch file, since libgit2 reads and writes one only as a file.
struct IndexCopy {
  std::string file;
  Index index;

  // With no bytes, the index is empty.
  static Result<IndexCopy> of(const std::string& scratch, const std::optional<std::string>& bytes);
  Result<std::string> bytes() const;
  // Sets or clears the skip-worktree bit of each entry for which `wanted` has an answer. Returns
  // true if any has changed.
  Result<bool> set_skipped(
      const std::function<std::optional<bool>(const char* path)>& wanted) const;
  bool is_skipped(const char* path) const;
};

}  // namespace carrel::git
