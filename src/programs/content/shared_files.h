#pragma once

#include <sys/stat.h>

#include <memory>
#include <set>

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel::content {

// A folder of hard links to the files of the last copy of a tree, each named after the inode and
// the ctime of its original. The next copy links to them in place of copying what has not changed.
// Only copies that are never written may share files in this way.
class SharedFiles {
 public:
  // Returns null for an empty `folder`.
  static Result<std::unique_ptr<SharedFiles>> open(const std::string& folder);
  explicit SharedFiles(Fd folder) : folder_(std::move(folder)) {}

  // Returns false if the original has to be copied.
  bool link(const struct stat& original, int to, const std::string& name);
  void add(const struct stat& original, int to, const std::string& name) const;
  // Removes the links that this copy did not ask for.
  void forget_unused() const;

 private:
  Fd folder_;
  std::set<std::string> used_;
};

}  // namespace carrel::content
