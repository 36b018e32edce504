#include "programs/content/changes/temporary_worktrees.h"

#include <fcntl.h>

#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "model/plan/machine.h"
#include "programs/content/changes/review.h"
#include "programs/content/changes/upper_layer.h"
#include "programs/content/changes/worktrees.h"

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

class WorktreeMover {
 public:
  WorktreeMover(const content::Work& work, std::span<const Fd> root_layers,
                overlays::Overlay& git_overlay, std::string git_folder)
      : work_(work),
        root_layers_(root_layers),
        git_overlay_(git_overlay),
        git_folder_(std::move(git_folder)) {}

  // Returns the new path, or "" if the worktree's files are gone.
  Result<std::string> keep(const Worktree& worktree) {
    const std::string own = child_path(git_folder_, worktree.own_folder);
    const std::string link =
        concat("gitdir: ", resolve_against(git_overlay_.mount().target, own), "\n");
    const std::string from = path_within(worktree.path, "/");
    const bool is_there = overlays::look(root(), child_path(from, ".git")).is_file();
    // After an undo or a crash, git may have the old place of a worktree that has moved already.
    CARREL_TRY(const std::string name, is_there ? move(from, link) : find_moved(link));
    if (name.empty()) return name;
    const std::string path = concat("/", kKeptFolder, "/", name);
    if (git_overlay_.written_layer(own + "/gitdir") != git_overlay_.upper())
      CARREL_CHECK(copy_sealed_layers_up(work_, git_overlay_));
    CARREL_CHECK(overwrite(git_overlay_.upper(), own + "/gitdir", path + "/.git\n"));
    return path;
  }

 private:
  int root() const { return root_layers_.front().get(); }
  MergedFolder kept() const { return MergedFolder(root_layers_).enter(kKeptFolder); }

  Result<std::string> move(const std::string& from, const std::string& link) const {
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
    for (int number = 2; taken.look(name).exists(); ++number)
      name = concat(name_of(from), "-", number);
    const Fd parent = overlays::open_folder(root(), overlays::folder_of(from));
    if (::renameat(parent.get(), name_of(from).c_str(), folder.get(), name.c_str()) != 0)
      return fail_errno("move", from);
    return name;
  }

  Result<std::string> find_moved(const std::string& link) const {
    const MergedFolder folder = kept();
    CARREL_TRY(const std::vector<std::string> names, folder.names());
    for (const std::string& name : names) {
      const MergedFolder files = folder.enter(name);
      if (overlays::read_entry(files.holder_of(".git"), ".git", kLongestLink).value_or("") == link)
        return name;
    }
    return std::string();
  }

  const content::Work& work_;
  std::span<const Fd> root_layers_;
  overlays::Overlay& git_overlay_;
  std::string git_folder_;
};

}  // namespace

Result<wire::ChangeReport> keep_temporary_worktrees(const content::Work& work,
                                                    const wire::ChangesCall& call) {
  wire::ChangeReport report;
  const std::vector<Fd> root_layers = open_root_layers(call);
  if (root_layers.empty()) return report;
  std::vector<overlays::Overlay> all = open_overlays(call.overlays);
  for (const overlays::Overlay& mount : all) {
    if (mount.mount().kind == OverlayMount::Kind::review_git) continue;
    const std::optional<SandboxRepository> repository = SandboxRepository::of(mount, all);
    if (!repository || repository->overlay() == nullptr) continue;
    std::vector<Worktree> worktrees = list_added_worktrees(*repository);
    // A worktree within another moves first, while it is still where git has it.
    std::ranges::sort(worktrees, std::greater(), &Worktree::path);
    WorktreeMover mover(work, root_layers, all.at(repository->overlay() - all.data()),
                        repository->git_folder());
    for (const Worktree& each : worktrees) {
      if (!is_temporary(each)) continue;
      const Result<std::string> path = mover.keep(each);
      if (path && path->empty()) continue;
      report.remarks.push_back(concat("The git worktree ", quote(each.path),
                                      path ? " was kept, and is now at " + quote(*path)
                                           : " could not be kept: " + path.error().message,
                                      "."));
    }
  }
  return report;
}

}  // namespace carrel::changes
