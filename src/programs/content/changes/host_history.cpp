#include "programs/content/changes/host_history.h"

#include <ranges>

#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "overlays/git_files.h"
#include "programs/content/git/file_versions.h"

namespace carrel::changes {
namespace {

using overlays::Entry;
using overlays::kLargestBase;
// A file's content, or nullopt if there is no file.
using Version = std::optional<std::string>;

// A file in an overlay's folder: the tips with spaces between, and then each path after a NUL.
constexpr std::string_view kBranchesMark = "branches";

Version version_of(Result<std::string> content) {
  return content ? Version(std::move(*content)) : std::nullopt;
}

// False only if `version` plainly lacks some of the step from `older` to `newer`.
bool has_step(const Version& version, const Version& older, const Version& newer) {
  if (version == older) return false;
  return !version || !older || !newer ||
         git::merge_texts(*older, *version, *newer).value_or(*version) == *version;
}

class HistoryComparer {
 public:
  HistoryComparer(MountChanges& mount, git_repository* repository, const git_oid& head,
                  std::string prefix)
      : mount_(mount), repository_(repository), head_(head), prefix_(std::move(prefix)) {}

  void start_from_branches(const Branches& branches) {
    std::vector<std::pair<git::Tree, bool>> trees;
    for (const std::string& tip : branches.tips) {
      const git_oid id = git::parse_id(tip);
      if (auto tree = git::tree_of(repository_, id))
        trees.emplace_back(std::move(*tree), git::contains_commit(repository_, head_, id));
    }
    const uint64_t branched_ns = mount_.overlay.time_of(kBranchesMark);
    for (Difference& each : mount_.differences) {
      if (!each.is_contested || !branches.paths.contains(each.path) ||
          each.base.changed_ns > branched_ns || !is_comparable(each))
        continue;
      const Version theirs = version_of(read_theirs(mount_, each, kLargestBase));
      for (const auto& [tree, is_merged] : trees) {
        const Version branched = git::read_version(tree.get(), in_repository(each));
        // After a squash or a rebase, only the content shows that the host has the branch.
        if (!is_merged && branched != theirs) continue;
        start_from(each, branched, theirs);
        break;
      }
    }
  }

  // The sandbox's git takes the host's later commits for uncommitted edits, so `git reset --hard`
  // and `git clean` undo them.
  Result<> mark_reverts(const git_oid& pinned) {
    CARREL_TRY(const git::Tree older, git::tree_of(repository_, pinned));
    CARREL_TRY(const git::Tree newer, git::tree_of(repository_, head_));
    CARREL_TRY(const auto paths, git::changed_paths(older.get(), newer.get()));
    const std::set<std::string> committed(paths.begin(), paths.end());
    for (Difference& each : mount_.differences) {
      const std::string path = in_repository(each);
      if (!each.is_change || !committed.contains(path) || !is_comparable(each)) continue;
      const Version before = git::read_version(older.get(), path);
      const Version after = git::read_version(newer.get(), path);
      const Version base = each.is_contested ? read_base(mount_, each, kLargestBase)
                                             : version_of(read_theirs(mount_, each, kLargestBase));
      each.reverts_commit = has_step(base, before, after) && !has_step(ours(each), before, after);
    }
    return {};
  }

 private:
  std::string in_repository(const Difference& each) const {
    return overlays::child_path(prefix_, each.path);
  }

  Version ours(const Difference& each) const {
    return each.ours.exists() ? version_of(read_ours(mount_, each, kLargestBase)) : std::nullopt;
  }

  bool is_comparable(const Difference& each) const {
    const auto is_small_file = [](const Entry& entry) {
      return !entry.exists() || (entry.is_file() && entry.size <= kLargestBase);
    };
    return is_small_file(each.base) && is_small_file(each.ours) && is_small_file(each.theirs) &&
           !mount_.overlay.look_written(each.path).is_folder();
  }

  void start_from(Difference& each, const Version& branched, const Version& theirs) const {
    const Version own = ours(each);
    const bool has_new_mode =
        own && theirs && each.ours.mode != each.theirs.mode && each.ours.mode != each.base.mode;
    each.is_listed = each.is_change = (own != branched && own != theirs) || has_new_mode;
    each.is_contested = branched != theirs;
    each.base_content = branched;
    const uint32_t mode = each.base.exists() ? each.base.mode : S_IFREG | 0644U;
    each.base = !each.is_contested ? each.theirs
                : branched         ? Entry{.mode = mode, .size = branched->size()}
                                   : Entry();
  }

  MountChanges& mount_;
  git_repository* repository_;
  git_oid head_;
  // The source's path in the repository.
  std::string prefix_;
};

}  // namespace

Branches Branches::of(const overlays::Overlay& overlay) {
  const std::string text = overlay.read_mark(kBranchesMark);
  const std::vector<std::string_view> lines = split(text, '\0');
  Branches branches;
  for (const std::string_view tip : split(lines.empty() ? "" : lines.front(), ' '))
    branches.tips.emplace_back(tip);
  for (const std::string_view path : lines | std::views::drop(1)) branches.paths.emplace(path);
  return branches;
}

Result<> Branches::store(const overlays::Overlay& overlay) const {
  std::string text = join(tips, " ");
  for (const std::string& path : paths) text += '\0' + path;
  return overlays::write_own_file(overlay.folder(), std::string(kBranchesMark), text);
}

void compare_with_history(MountChanges& mount, std::span<const overlays::Overlay> outside) {
  const auto sandbox = SandboxRepository::of(mount, outside);
  if (!sandbox || mount.differences.empty()) return;
  const Branches branches = Branches::of(mount.overlay);
  const std::string pinned = sandbox->pinned_commit();
  if (branches.tips.empty() && pinned.empty()) return;
  const Result<git::Repository> repository = git::open_repository(sandbox->location());
  git_oid head{};
  if (!repository || ::git_reference_name_to_id(&head, repository->get(), "HEAD") != 0) return;
  HistoryComparer comparer(
      mount, repository->get(), head,
      path_within(mount.overlay.mount().source, sandbox->location().work_tree));
  comparer.start_from_branches(branches);
  if (!pinned.empty() && pinned != git::format_id(head))
    std::ignore = comparer.mark_reverts(git::parse_id(pinned));
}

}  // namespace carrel::changes
