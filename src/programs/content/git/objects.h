#pragma once

#include "overlays/overlay.h"
#include "programs/content/git/library.h"

// The git objects that a sandbox has written. None is copied as it is: a file whose content did not
// match its name could take the place of an object that the user trusts.
namespace carrel::git {

// Links the objects of `git_folder`, a path in the overlay's upper layer, into the empty folder
// `to`. Takes only regular files with the names of objects or of whole packs. Returns their paths
// in the overlay.
Result<std::vector<std::string>> link_objects(const overlays::Overlay& overlay,
                                              const std::string& git_folder, const Fd& to);

// Writes each object of the folder `from` that the repository lacks. With `is_partial`, they came
// from a remote that has promised the objects that they refer to.
Result<> import_all(git_repository* repository, const std::string& from, bool is_partial);
// Writes all that `tips`, which may be tags, need and the repository's refs lack. The repository
// must already have the sandbox's objects as an alternate.
Result<> import_history(git_repository* repository, std::span<const git_oid> tips);

}  // namespace carrel::git
