#pragma once

#include "programs/content/git/library.h"

namespace carrel::git {

// A repository's ignore rules. libgit2 reads them only from a work tree, so this is an empty one
// with copies of the files that hold them.
class IgnoreFiles {
 public:
  // Makes `folder`, which the caller deletes. Starts with info/exclude in the host's
  // `common_folder`, unless that is empty.
  static Result<IgnoreFiles> create(const std::string& folder, const std::string& common_folder);

  // In these three, `path` starts at the top of the work tree. The first two add the .gitignore of
  // the folder there.
  Result<> add(const std::string& path, std::string_view rules) const;
  Result<> add_from_host(const std::string& work_tree, const std::string& path) const;
  bool matches(const std::string& path, bool is_folder) const;

 private:
  std::string folder_;
  Repository repository_;
};

}  // namespace carrel::git
