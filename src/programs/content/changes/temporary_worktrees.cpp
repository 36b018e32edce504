#include "programs/content/changes/temporary_worktrees.h"

#include <fcntl.h>

#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "model/plan/machine.h"
#include "programs/content/changes/review.h"
#include "programs/content/changes/upper_layer.h"
#include "programs/content/changes/worktrees.h"
#include "programs/content/disk_copy.h"
#include "programs/content/layer_copy.h"

namespace carrel::changes {
namespace {

using overlays::child_path;
using overlays::MergedFolder;

// At the top of the root layer, so that no folder of the image has to be copied up for it.
constexpr const char* kKeptFolder = "carrel-worktrees";
constexpr size_t kLongestLink = 8192;

bool is_temporary(const Worktree& worktree) {
  return std::ranges::any_of(layout::kPassingFolders, [&](std::string_view name) {
    return is_within(worktree.path, concat("/", name));
  });
}

// Writing in place keeps the file's owner, and needs no room on a full disk.
Result<> overwrite(int layer, const std::string& path, std::string_view text) {
  if (!overlays::look(layer, path).is_file()) return fail_errno("write", path, ENOENT);
  const Fd file = overlays::open_beneath(layer, path, O_WRONLY);
  if (!file) return fail_errno("write", path);
  if (const int error = write_fully(file.get(), text)) return fail_errno("write", path, error);
  if (::ftruncate(file.get(), static_cast<off_t>(text.size())) != 0)
    return fail_errno("write", path);
  return {};
}

Result<Fd> make_folders_beneath(int top, const std::string& path) {
  Fd folder = overlays::open_folder(top, "");
  for (const std::string_view part : split(path, '/')) {
    const std::string name(part);
    ::mkdirat(folder.get(), name.c_str(), 0700);
    folder = overlays::open_folder(folder.get(), name);
    if (!folder) return fail_errno("make the folder", path);
  }
  return folder;
}

// Copies the worktrees from the root layer of the disk in `disk` to the same paths in `root`.
Result<> copy_worktrees(const content::Work& work, std::span<const Worktree> worktrees,
                        const std::string& disk, int root) {
  CARREL_TRY(const Fd source,
             open_path(concat(disk, "/", layout::kRootLayer), O_RDONLY | O_DIRECTORY));
  for (const Worktree& each : worktrees) {
    const std::string path = path_within(each.path, "/");
    // A worktree within another has come with it.
    if (!overlays::look(source.get(), child_path(path, ".git")).is_file() ||
        overlays::look(root, path).exists())
      continue;
    const std::string draft = "worktree-" + random_id();
    CARREL_CHECK(content::copy_to_draft(work, MergedFolder({&source, 1}).enter(path), draft, {}));
    CARREL_TRY(const Fd parent, make_folders_beneath(root, overlays::folder_of(path)));
    if (::renameat(AT_FDCWD, work.draft(draft).c_str(), parent.get(), name_of(path).c_str()) != 0)
      return fail_errno("copy", each.path);
  }
  return {};
}

class WorktreeMover {
 public:
  WorktreeMover(const content::Work& work, std::span<const Fd> root_layers,
                overlays::Overlay& git_overlay, std::string git_folder)
      : work_(work),
        root_layers_(root_layers),
        git_overlay_(git_overlay),
        git_folder_(std::move(git_folder)) {
    const MergedFolder folder = kept();
    for (const std::string& name : folder.names().value_or(std::vector<std::string>())) {
      const MergedFolder files = folder.enter(name);
      if (auto link = overlays::read_entry(files.holder_of(".git"), ".git", kLongestLink))
        moved_earlier_[*link] = name;
    }
  }

  // Returns the new path, or "" if the worktree's files are gone.
  Result<std::string> keep(const Worktree& worktree) {
    const std::string own = child_path(git_folder_, worktree.own_folder);
    const std::string link =
        concat("gitdir: ", resolve_against(git_overlay_.mount().target, own), "\n");
    const std::string from = path_within(worktree.path, "/");
    const bool is_there = overlays::look(root(), child_path(from, ".git")).is_file();
    // After an undo or a crash, git may have the old place of a worktree that has moved already.
    std::string name = moved_earlier_[link];
    if (is_there) {
      CARREL_TRY(name, move(from, link));
    }
    if (name.empty()) return name;
    std::string path = concat("/", kKeptFolder, "/", name);
    if (git_overlay_.written_layer(own + "/gitdir") != git_overlay_.upper())
      CARREL_CHECK(copy_sealed_layers_up(work_, git_overlay_));
    CARREL_CHECK(overwrite(git_overlay_.upper(), own + "/gitdir", path + "/.git\n"));
    return path;
  }

 private:
  int root() const { return root_layers_.front().get(); }
  MergedFolder kept() const { return MergedFolder(root_layers_).enter(kKeptFolder); }

  Result<std::string> move(const std::string& from, const std::string& link) {
    // A relative link would not lead to the repository from the new place.
    CARREL_CHECK(overwrite(root(), child_path(from, ".git"), link));
    ::mkdirat(root(), kKeptFolder, 0700);
    const Fd folder = overlays::open_folder(root(), kKeptFolder);
    // The sandbox's user must be able to remove a worktree from it, as from /tmp.
    struct stat top{};
    if (!folder || ::fstat(root(), &top) != 0 ||
        ::fchown(folder.get(), top.st_uid, top.st_gid) != 0 || ::fchmod(folder.get(), 01777) != 0)
      return fail_errno("make the folder", kKeptFolder);
    const MergedFolder taken = kept();
    std::string name = name_of(from);
    while (taken.look(name).exists()) name = concat(name_of(from), "-", ++last_suffix_);
    const Fd parent = overlays::open_folder(root(), overlays::folder_of(from));
    if (::renameat(parent.get(), name_of(from).c_str(), folder.get(), name.c_str()) != 0)
      return fail_errno("move", from);
    return name;
  }

  const content::Work& work_;
  std::span<const Fd> root_layers_;
  overlays::Overlay& git_overlay_;
  std::string git_folder_;
  // The names in the kept folder, by the content of their `.git`.
  std::map<std::string, std::string> moved_earlier_;
  size_t last_suffix_ = 1;
};

std::string describe_move(const Worktree& worktree, const Result<std::string>& path) {
  return concat("The git worktree ", quote(worktree.path),
                path ? " was kept, and is now at " + quote(*path)
                     : " could not be kept: " + path.error().message,
                ".");
}

}  // namespace

Result<wire::ChangeReport> keep_temporary_worktrees(const content::Work& work,
                                                    const wire::ChangesCall& call) {
  wire::ChangeReport report;
  const std::vector<Fd> root_layers = open_root_layers(call);
  if (root_layers.empty()) return report;
  const int root = root_layers.front().get();
  const bool is_copy = !call.copied_from.empty();
  std::vector<overlays::Overlay> all = open_overlays(call.overlays);
  for (const overlays::Overlay& mount : all) {
    if (mount.mount().kind == OverlayMount::Kind::review_git) continue;
    const std::optional<SandboxRepository> repository = SandboxRepository::of(mount, all);
    std::vector<Worktree> worktrees =
        repository ? list_added_worktrees(*repository) : std::vector<Worktree>();
    std::erase_if(worktrees, std::not_fn(is_temporary));
    if (worktrees.empty()) continue;
    std::ranges::sort(worktrees, {}, &Worktree::path);
    if (is_copy) CARREL_CHECK(copy_worktrees(work, worktrees, call.copied_from, root));
    WorktreeMover mover(work, root_layers, all.at(repository->overlay() - all.data()),
                        repository->git_folder());
    // A worktree within another moves first, while it is still where git has it.
    std::ranges::reverse(worktrees);
    for (const Worktree& each : worktrees) {
      const Result<std::string> path = mover.keep(each);
      // A copy can fail as a whole, but a sandbox has ended either way.
      if (is_copy) CARREL_CHECK(path);
      if (!path || !path->empty()) report.remarks.push_back(describe_move(each, path));
    }
  }
  if (is_copy) CARREL_CHECK(content::remove_passing_folders(root));
  if (report.remarks.size() > kMostNamed) {
    report.remarks.resize(kMostNamed);
    report.remarks.emplace_back("For the others, see `git worktree list`.");
  }
  return report;
}

}  // namespace carrel::changes
