#pragma once

#include <git2.h>

#include <memory>
#include <span>
#include <vector>

#include "lib/base/fd.h"
#include "lib/base/result.h"

// libgit2, with its errors as values. Unlike git itself, it runs no hook, filter or other program
// that a repository names.
namespace carrel::git {

template <class T, void (*free)(T*)>
struct Freeing {
  void operator()(T* object) const { free(object); }
};
template <class T, void (*free)(T*)>
using Owned = std::unique_ptr<T, Freeing<T, free>>;

using Commit = Owned<git_commit, git_commit_free>;
using Config = Owned<git_config, git_config_free>;
using Diff = Owned<git_diff, git_diff_free>;
using Index = Owned<git_index, git_index_free>;
using Object = Owned<git_odb_object, git_odb_object_free>;
using ObjectStore = Owned<git_odb, git_odb_free>;
using PackBuilder = Owned<git_packbuilder, git_packbuilder_free>;
using ParsedObject = Owned<git_object, git_object_free>;
using Patch = Owned<git_patch, git_patch_free>;
using Reference = Owned<git_reference, git_reference_free>;
using Repository = Owned<git_repository, git_repository_free>;
using Signature = Owned<git_signature, git_signature_free>;
using Tag = Owned<git_tag, git_tag_free>;
using Tree = Owned<git_tree, git_tree_free>;
using Walk = Owned<git_revwalk, git_revwalk_free>;

// Starts the library, once. make() calls it.
void start();
Result<> check(int status, std::string_view action);

// Calls a function of libgit2 whose first parameter receives a new object.
template <class Pointer, class Function, class... Arguments>
Result<Pointer> make(std::string_view action, Function function, Arguments... arguments) {
  start();
  typename Pointer::pointer made = nullptr;
  CARREL_CHECK(check(function(&made, arguments...), action));
  return Pointer(made);
}

git_oid parse_id(const std::string& digits);
std::string format_id(const git_oid& id);

struct Setting {
  std::string key;
  std::string value;
  bool operator==(const Setting&) const = default;
};
// In the order in which they take effect, so that the last of a key counts.
std::vector<Setting> settings_of(git_config* config);
// Fails for SHA-256 objects, and for refs in tables, which the library would misread.
Result<> check_format(std::span<const Setting> settings);
// The paths of the submodules that an index lists.
std::vector<std::string> gitlinks_of(git_index* index);

// Where a repository is on the host. No path ends in a slash.
struct Location {
  std::string work_tree;
  std::string git_folder;
  // Differs from `git_folder` for a linked worktree.
  std::string common_folder;
};
// Returns nullopt unless `work_tree` has a .git, which is a folder or a file that names one.
std::optional<Location> repository_at(const std::string& work_tree);
// Looks in `folder`, and then in each folder above it.
std::optional<Location> repository_around(const std::string& folder);

// Under a root daemon, gives what this process has made in `folder` to that folder's owner.
void give_to_owner(const std::string& folder);

}  // namespace carrel::git
