#pragma once

#include <optional>

#include "programs/content/git/library.h"

// Reads files as commits have them, and merges them.
namespace carrel::git {

// Returns nullopt unless the merge is clean. Binary files merge only if one side is unchanged.
std::optional<std::string> merge_texts(const std::string& base, const std::string& ours,
                                       const std::string& theirs);

// `flags` are libgit2's for a diff. The patch refers to both texts.
Result<Patch> compare_texts(const std::string& older, const std::string& newer, uint32_t flags);
// How many words must be added or removed to turn one text into the other.
size_t count_changed_words(std::string one, std::string other);

// The mode that git records for a regular file or a link with this one.
uint32_t file_mode_for(uint32_t mode);

Result<Repository> open_repository(const Location& location);
Result<Tree> tree_of(git_repository* repository, const git_oid& commit);
// True for the commit itself too.
bool contains_commit(git_repository* repository, const git_oid& tip, const git_oid& commit);
// Walks the commits that `tips` lead to, and that no ref of the repository does.
Result<Walk> walk_commits_without_ref(git_repository* repository, std::span<const git_oid> tips);
// The paths at which two trees have different files. Submodules are left out.
Result<std::vector<std::string>> changed_paths(git_tree* older, git_tree* newer);
// A regular file as a checkout would write it, with its line ends converted. Returns nullopt if the
// tree has none at `path`.
std::optional<std::string> read_version(git_tree* tree, const std::string& path);

}  // namespace carrel::git
