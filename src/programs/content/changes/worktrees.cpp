#include "programs/content/changes/worktrees.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "model/plan/machine.h"
#include "overlays/git_files.h"
#include "programs/content/changes/patch.h"
#include "programs/content/git/file_versions.h"
#include "programs/content/git/index_copy.h"

namespace carrel::changes {
namespace {

using overlays::child_path;
using overlays::MergedFolder;

constexpr std::string_view kRead = "read the worktree";
constexpr size_t kDeepestFolder = 128;

bool is_checked_out(const git_index_entry& entry) {
  return (entry.flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE) == 0;
}

// libgit2's own status would follow the sandbox's links, and cannot read a stack of layers.
class FileComparer {
 public:
  FileComparer(git_index* index, uint64_t indexed_ns, const git::IgnoreFiles& rules)
      : index_(index), indexed_ns_(indexed_ns), rules_(rules) {}

  Result<bool> finds_change(const MergedFolder& top) {
    CARREL_TRY(const bool is_found, finds_change_in(top, "", 0));
    size_t expected = 0;
    for (size_t i = 0; i < ::git_index_entrycount(index_); ++i)
      expected += is_checked_out(*::git_index_get_byindex(index_, i)) ? 1 : 0;
    return is_found || seen_ != expected;
  }

 private:
  Result<bool> finds_change_in(const MergedFolder& folder, const std::string& prefix,
                               size_t depth) {
    if (depth > kDeepestFolder) return fail_errno("read", prefix, ENAMETOOLONG);
    const std::string rules = ".gitignore";
    if (folder.look(rules).is_file()) {
      CARREL_TRY(const std::string text,
                 overlays::read_entry(folder.holder_of(rules), rules, overlays::kLargestBase));
      CARREL_CHECK(rules_.add(prefix, text));
    }
    CARREL_TRY(const auto names, folder.names());
    for (const std::string& name : names) {
      const std::string path = child_path(prefix, name);
      const overlays::Entry found = folder.look(name);
      if (name == ".git" || (!found.has_content() && !found.is_folder())) continue;
      if (const git_index_entry* entry = ::git_index_get_bypath(index_, path.c_str(), 0)) {
        seen_ += is_checked_out(*entry) ? 1 : 0;
        if (!is_as_indexed(*entry, folder.holder_of(name), name)) return true;
      } else if (!found.is_folder()) {
        if (!rules_.matches(path, false)) return true;
      } else if (::git_index_find_prefix(nullptr, index_, (path + "/").c_str()) == 0 ||
                 !rules_.matches(path, true)) {
        CARREL_TRY(const bool is_found, finds_change_in(folder.enter(name), path, depth + 1));
        if (is_found) return true;
      }
    }
    return false;
  }

  bool is_as_indexed(const git_index_entry& entry, int folder, const std::string& name) const {
    struct stat status{};
    if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return false;
    if (S_ISDIR(status.st_mode)) return entry.mode == GIT_FILEMODE_COMMIT;
    if (entry.mode != git::file_mode_for(status.st_mode)) return false;
    // A file that is as new as the index may have been written again within the same tick.
    const uint64_t modified = overlays::nanoseconds_of(status.st_mtim);
    if (modified < indexed_ns_ && static_cast<uint32_t>(status.st_size) == entry.file_size &&
        modified == overlays::nanoseconds_of({entry.mtime.seconds, entry.mtime.nanoseconds}))
      return true;
    const Result<std::string> content = overlays::read_entry(folder, name, kLargestPatch);
    git_oid id{};
    return content && ::git_odb_hash(&id, content->data(), content->size(), GIT_OBJECT_BLOB) == 0 &&
           ::git_oid_equal(&id, &entry.id) != 0;
  }

  git_index* index_;
  uint64_t indexed_ns_;
  const git::IgnoreFiles& rules_;
  // How many of the index's checked-out entries have been met.
  size_t seen_ = 0;
};

Result<bool> has_staged_changes(git_repository* repository, const std::string& head,
                                git_index* index) {
  git::Tree tree;
  if (!head.empty()) {
    CARREL_TRY(tree, git::tree_of(repository, git::parse_id(head)));
  }
  CARREL_TRY(const auto diff, git::make<git::Diff>(kRead, ::git_diff_tree_to_index, repository,
                                                   tree.get(), index, nullptr));
  return ::git_diff_num_deltas(diff.get()) > 0;
}

bool has_ignored_changes_in(const MountChanges& mount, const std::string& folder) {
  return std::ranges::any_of(mount.differences, [&](const Difference& each) {
    return each.is_listed && each.ignored_part && is_within(each.path, folder) &&
           is_within(folder, *each.ignored_part);
  });
}

}  // namespace

std::vector<Worktree> list_added_worktrees(const SandboxRepository& repository) {
  std::vector<Worktree> worktrees;
  const overlays::Overlay* overlay = repository.overlay();
  if (overlay == nullptr) return worktrees;
  const std::string list = child_path(repository.git_folder(), "worktrees");
  for (const std::string& name :
       overlay->written(list).names().value_or(std::vector<std::string>())) {
    const std::string own = child_path(list, name);
    if (!overlay->look_written(own + "/gitdir").is_file()) continue;
    const std::string pointer = overlay->read_merged(own + "/gitdir").value_or("");
    const std::string path = parent_of(
        plain_path(resolve_against(concat(overlay->mount().target, "/", own), trim(pointer))));
    worktrees.push_back({path, "worktrees/" + name});
  }
  return worktrees;
}

std::vector<Fd> open_root_layers(const wire::ChangesCall& call) {
  const Fd disk = open_path(parent_of(call.overlays), O_PATH | O_DIRECTORY).value_or(Fd());
  return overlays::open_layers(disk.get(), std::string(layout::kRootLayer))
      .value_or(std::vector<Fd>());
}

std::vector<Worktree> find_unlisted_worktrees(const MountChanges& mount,
                                              const SandboxRepository& repository,
                                              std::span<const Fd> root_layers) {
  std::vector<Worktree> worktrees;
  const std::string& target = mount.overlay.mount().target;
  for (Worktree& each : list_added_worktrees(repository)) {
    if (!is_within(each.path, target)) {
      each.files = MergedFolder(root_layers).enter(path_within(each.path, "/"));
    } else if (has_ignored_changes_in(mount, path_within(each.path, target))) {
      each.files = mount.overlay.written(path_within(each.path, target));
    }
    if (each.files.look(".git").is_file()) worktrees.push_back(std::move(each));
  }
  return worktrees;
}

Result<bool> has_uncommitted_changes(const Worktree& worktree, const SandboxRepository& repository,
                                     git_repository* with_objects, const std::string& scratch) {
  const overlays::Overlay& overlay = *repository.overlay();
  const auto read = [&](const std::string& path) {
    return overlay.read_merged(child_path(repository.git_folder(), path));
  };
  CARREL_TRY(const auto rules,
             git::IgnoreFiles::create(scratch, repository.location().common_folder));
  const std::string file = child_path(repository.git_folder(), worktree.own_folder + "/index");
  struct stat written{};
  ::fstat(overlays::open_beneath(overlay.written_layer(file), file, O_PATH).get(), &written);
  CARREL_TRY(const auto copy, git::IndexCopy::of(scratch + "/.git", overlay.read_merged(file)));
  CARREL_TRY(
      const bool has_staged,
      has_staged_changes(with_objects, overlays::read_head(read, worktree.own_folder + "/HEAD"),
                         copy.index.get()));
  if (has_staged) return true;
  return FileComparer(copy.index.get(), overlays::nanoseconds_of(written.st_mtim), rules)
      .finds_change(worktree.files);
}

}  // namespace carrel::changes
