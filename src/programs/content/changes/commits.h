#pragma once

#include <map>

#include "programs/content/changes/differences.h"
#include "programs/content/changes/tips.h"
#include "programs/content/git/library.h"

namespace carrel::changes {

// The repository around a review mount's source, as the sandbox has it.
class SandboxRepository {
 public:
  // `outside` holds the overlays of git folders that lie outside their sources. Returns nullopt if
  // the source is in no repository.
  static std::optional<SandboxRepository> of(const overlays::Overlay& mount,
                                             std::span<const overlays::Overlay> outside);

  const git::Location& location() const { return location_; }
  // Null if the git folder is not mounted, as when the source is only a part of its repository.
  const overlays::Overlay* overlay() const { return overlay_; }
  // The common git folder's path in that overlay.
  const std::string& git_folder() const { return git_folder_; }

  // The commit that the sandbox has checked out, or "" if it has none.
  std::string head() const;
  // What the host had checked out when the sandbox got a HEAD of its own, or "".
  std::string pinned_commit() const;
  const SandboxRefs& refs() const;
  // The tips in refs() whose commits the host lacks.
  Tips new_tips() const;
  // Opens the host's repository so that it can read the sandbox's objects too. `folder` is an empty
  // one to link them into, and `path` is its path.
  Result<git::Repository> open_with_objects(const std::string& path, const Fd& folder) const;
  // Whether a ref of the host's leads to the commit.
  bool is_kept_by_host(const std::string& commit) const;
  // The bytes of the sandbox's index, unless it still has the host's.
  std::optional<std::string> written_index() const;
  // Whether it has committed in a submodule, which no branch of this repository can bring.
  bool has_submodule_commits() const;

 private:
  git::Location location_;
  const overlays::Overlay* overlay_ = nullptr;
  std::string git_folder_;
  mutable std::optional<SandboxRefs> refs_;
};

// Turns a path in the repository into one in the mount, whose source lies at `prefix` there.
// Returns "" for a path outside the source.
std::string path_in_mount(const std::string& path, const std::string& prefix);

// The folders within the mount whose own repositories have commits of the sandbox's, which no apply
// brings. `has_repository` says that the mount's own is the host's.
std::vector<std::string> inner_repositories_with_commits(const MountChanges& mount,
                                                         bool has_repository);

}  // namespace carrel::changes
