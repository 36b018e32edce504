#include "programs/content/changes/host_history.h"

#include <set>

#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "overlays/branch_records.h"
#include "programs/content/git/file_versions.h"

namespace carrel::changes {
namespace {

using overlays::Entry;
using overlays::kLargestBase;
// A file's content, or nullopt if there is no file.
using Version = std::optional<std::string>;

// How many of the host's commits are searched for a branch that it has squashed or rebased.
constexpr size_t kMostLaterCommits = 500;

Version version_of(Result<std::string> content) {
  return content ? Version(std::move(*content)) : std::nullopt;
}

// Whether `version` has the step from `older` to `newer`. Returns nullopt if that is not plain.
std::optional<bool> has_step(const Version& version, const Version& older, const Version& newer) {
  if (version == newer || version == older) return version == newer;
  const Version merged =
      version && older && newer ? git::merge_texts(*older, *version, *newer) : std::nullopt;
  return merged ? std::optional(merged == version) : std::nullopt;
}

// Whether `version` was made from `older` and not from `newer`. If its own edits overlap the change
// between those two, it counts as made from the one with which it shares more words.
bool is_made_from_older(const Version& version, const Version& older, const Version& newer) {
  if (const std::optional<bool> plainly = has_step(version, older, newer)) return !*plainly;
  return version && older &&
         git::count_changed_words(*older, *version) <
             git::count_changed_words(newer.value_or(""), *version);
}

class HistoryComparer {
 public:
  HistoryComparer(MountChanges& mount, git_repository* repository, const git_oid& head,
                  std::string prefix)
      : mount_(mount), repository_(repository), head_(head), prefix_(std::move(prefix)) {}

  // Does nothing where the host has not merged the branch, or has merged a newer one.
  Result<> start_from_branch(const overlays::BranchRecord& record) {
    const git_oid tip = git::parse_id(record.tip);
    const bool is_ancestor = git::contains_commit(repository_, head_, tip);
    CARREL_TRY(const auto copied, is_ancestor ? std::set<std::string>() : find_copied(record));
    if (is_ancestor || !copied.empty()) mount_.merged_tips.push_back(record.tip);
    for (Difference& each : mount_.differences) {
      const auto file = record.files.find(each.path);
      if (each.starts_from_branch || file == record.files.end() ||
          file->second.base != content_name(each.base) || !is_comparable(each) ||
          (!is_ancestor && !copied.contains(each.path)))
        continue;
      const Version branched = version_of(overlays::read_entry(
          mount_.overlay.folder(), "contents/" + file->second.content, kLargestBase));
      if (branched || file->second.content == overlays::kDeletedFile) start_from(each, branched);
    }
    return {};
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
      if (!each.is_change || each.starts_from_branch || !committed.contains(path) ||
          !is_comparable(each))
        continue;
      const Version before = git::read_version(older.get(), path);
      const Version after = git::read_version(newer.get(), path);
      const Version base = each.is_contested ? read_base(mount_, each, kLargestBase)
                                             : version_of(read_theirs(mount_, each, kLargestBase));
      each.reverts_commit = has_step(base, before, after).value_or(true) &&
                            is_made_from_older(ours(each), before, after);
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

  // The paths whose changes the host has taken from the branch without its commits, as a squash, a
  // rebase or a cherry-pick does.
  Result<std::set<std::string>> find_copied(const overlays::BranchRecord& record) const {
    const git_oid tip = git::parse_id(record.tip);
    git_oid id{};
    CARREL_CHECK(git::check(::git_merge_base(&id, repository_, &tip, &head_), ""));
    CARREL_TRY(const git::Tree older, git::tree_of(repository_, id));
    CARREL_TRY(const git::Tree newer, git::tree_of(repository_, tip));
    std::set<std::string> copied;
    const auto consider = [&](const std::string& path, const Version& version) {
      const std::string name = overlays::child_path(prefix_, path);
      const Version before = git::read_version(older.get(), name);
      const Version after = git::read_version(newer.get(), name);
      if (before != after && has_step(version, before, after).value_or(false)) copied.insert(path);
    };
    for (const Difference& each : mount_.differences) {
      if (each.is_contested && record.files.contains(each.path) && is_comparable(each))
        consider(each.path, version_of(read_theirs(mount_, each, kLargestBase)));
    }
    // The host may have changed the file again since.
    id = head_;
    for (size_t count = 0; count < kMostLaterCommits; ++count) {
      CARREL_TRY(const auto commit,
                 git::make<git::Commit>("", ::git_commit_lookup, repository_, &id));
      if (std::cmp_less(::git_commit_time(commit.get()), record.made_s) ||
          ::git_commit_parentcount(commit.get()) == 0)
        break;
      CARREL_TRY(const git::Tree tree, git::tree_of(repository_, id));
      id = *::git_commit_parent_id(commit.get(), 0);
      CARREL_TRY(const git::Tree parent, git::tree_of(repository_, id));
      CARREL_TRY(const auto names, git::changed_paths(parent.get(), tree.get()));
      for (const std::string& name : names) {
        const std::string path = path_in_mount(name, prefix_);
        if (record.files.contains(path)) consider(path, git::read_version(tree.get(), name));
      }
    }
    return copied;
  }

  void start_from(Difference& each, const Version& branched) const {
    const Version theirs = version_of(read_theirs(mount_, each, kLargestBase));
    const Version own = ours(each);
    const bool has_new_mode =
        own && theirs && each.ours.mode != each.theirs.mode && each.ours.mode != each.base.mode;
    each.is_listed = each.is_change = (own != branched && own != theirs) || has_new_mode;
    each.is_contested = branched != theirs;
    each.starts_from_branch = true;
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

void compare_with_history(MountChanges& mount, std::span<const overlays::Overlay> outside) {
  const auto sandbox = SandboxRepository::of(mount.overlay, outside);
  if (!sandbox || mount.differences.empty()) return;
  const std::vector<overlays::BranchRecord> branches = read_branch_records(mount.overlay);
  const std::string pinned = sandbox->pinned_commit();
  if (branches.empty() && pinned.empty()) return;
  const Result<git::Repository> repository = git::open_repository(sandbox->location());
  git_oid head{};
  if (!repository || ::git_reference_name_to_id(&head, repository->get(), "HEAD") != 0) return;
  HistoryComparer comparer(
      mount, repository->get(), head,
      path_within(mount.overlay.mount().source, sandbox->location().work_tree));
  for (const overlays::BranchRecord& each : branches)
    std::ignore = comparer.start_from_branch(each);
  if (!pinned.empty() && pinned != git::format_id(head))
    std::ignore = comparer.mark_reverts(git::parse_id(pinned));
}

}  // namespace carrel::changes
