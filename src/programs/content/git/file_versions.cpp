#include "programs/content/git/file_versions.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "lib/base/scope.h"

namespace carrel::git {
namespace {

constexpr std::string_view kReadHistory = "read the repository's history";

}  // namespace

std::optional<std::string> merge_texts(const std::string& base, const std::string& ours,
                                       const std::string& theirs) {
  if (ours == base || ours == theirs) return theirs;
  if (theirs == base) return ours;
  if (base.contains('\0') || ours.contains('\0') || theirs.contains('\0')) return std::nullopt;
  start();
  const auto input = [](const std::string& text) {
    return git_merge_file_input{
        .version = GIT_MERGE_FILE_INPUT_VERSION, .ptr = text.data(), .size = text.size()};
  };
  const std::array inputs{input(base), input(ours), input(theirs)};
  git_merge_file_result result{};
  const AtExit free_result([&] { ::git_merge_file_result_free(&result); });
  if (::git_merge_file(&result, inputs.data(), &inputs[1], &inputs[2], nullptr) != 0 ||
      result.automergeable == 0)
    return std::nullopt;
  return std::string(result.ptr, result.len);
}

Result<Patch> compare_texts(const std::string& older, const std::string& newer, uint32_t flags) {
  git_diff_options options{.ignore_submodules = GIT_SUBMODULE_IGNORE_UNSPECIFIED};
  ::git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
  options.flags = flags;
  return make<Patch>("compare two files", ::git_patch_from_buffers, older.data(), older.size(), "a",
                     newer.data(), newer.size(), "a", &options);
}

size_t count_changed_words(std::string one, std::string other) {
  for (std::string* text : {&one, &other}) std::ranges::replace(*text, ' ', '\n');
  const Result<Patch> patch = compare_texts(one, other, GIT_DIFF_FORCE_TEXT);
  size_t added = 0;
  size_t removed = 0;
  if (patch) ::git_patch_line_stats(nullptr, &added, &removed, patch->get());
  return added + removed;
}

uint32_t file_mode_for(uint32_t mode) {
  return S_ISLNK(mode)           ? GIT_FILEMODE_LINK
         : (mode & S_IXUSR) != 0 ? GIT_FILEMODE_BLOB_EXECUTABLE
                                 : GIT_FILEMODE_BLOB;
}

Result<Repository> open_repository(const Location& location) {
  return make<Repository>("open the repository", ::git_repository_open_ext,
                          location.work_tree.c_str(), unsigned{GIT_REPOSITORY_OPEN_NO_SEARCH},
                          nullptr);
}

Result<Tree> tree_of(git_repository* repository, const git_oid& commit) {
  CARREL_TRY(const auto found,
             make<Commit>(kReadHistory, ::git_commit_lookup, repository, &commit));
  return make<Tree>(kReadHistory, ::git_commit_tree, found.get());
}

bool contains_commit(git_repository* repository, const git_oid& tip, const git_oid& commit) {
  return ::git_oid_equal(&tip, &commit) != 0 ||
         ::git_graph_descendant_of(repository, &tip, &commit) == 1;
}

Result<Walk> walk_commits_without_ref(git_repository* repository, std::span<const git_oid> tips) {
  CARREL_TRY(Walk walk, make<Walk>(kReadHistory, ::git_revwalk_new, repository));
  for (const git_oid& tip : tips)
    CARREL_CHECK(check(::git_revwalk_push(walk.get(), &tip), kReadHistory));
  CARREL_CHECK(check(::git_revwalk_hide_glob(walk.get(), "refs/*"), kReadHistory));
  return walk;
}

Result<std::vector<std::string>> changed_paths(git_tree* older, git_tree* newer) {
  CARREL_TRY(const auto diff, make<Diff>(kReadHistory, ::git_diff_tree_to_tree,
                                         ::git_tree_owner(newer), older, newer, nullptr));
  std::vector<std::string> paths;
  for (size_t i = 0; i < ::git_diff_num_deltas(diff.get()); ++i) {
    const git_diff_file& file = ::git_diff_get_delta(diff.get(), i)->new_file;
    if (file.mode != GIT_FILEMODE_COMMIT) paths.emplace_back(file.path);
  }
  return paths;
}

std::optional<std::string> read_version(git_tree* tree, const std::string& path) {
  const auto entry = make<Owned<git_tree_entry, git_tree_entry_free>>("", ::git_tree_entry_bypath,
                                                                      tree, path.c_str());
  if (!entry || !S_ISREG(::git_tree_entry_filemode(entry->get()))) return std::nullopt;
  const auto blob = make<Owned<git_blob, git_blob_free>>(
      "", ::git_blob_lookup, ::git_tree_owner(tree), ::git_tree_entry_id(entry->get()));
  git_blob_filter_options options{.version = GIT_BLOB_FILTER_OPTIONS_VERSION};
  git_buf content{};
  const AtExit free_content([&] { ::git_buf_dispose(&content); });
  if (!blob || ::git_blob_filter(&content, blob->get(), path.c_str(), &options) != 0)
    return std::nullopt;
  return std::string(content.ptr, content.size);
}

}  // namespace carrel::git
