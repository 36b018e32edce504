// Performs a wire::UnshareHardLinks.
#include <fcntl.h>

#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "programs/content/calls.h"
#include "programs/content/disk_copy.h"
#include "programs/content/take_over_layers.h"

namespace carrel::content {
namespace {

using overlays::MergedFolder;

struct LinkedFiles {
  // Of the sealed files that show under several names, and of the folders on the way to them.
  std::set<ino_t> inodes;
  uint64_t bytes = 0;
};

// The walk does not recurse, because a sandbox can nest folders to any depth.
class LinkFinder {
 public:
  explicit LinkFinder(MergedFolder top) : folder_(std::move(top)) {}

  Result<LinkedFiles> run() {
    CARREL_CHECK(begin_folder(0));
    while (levels_.size() > 1 || !levels_.back().names.empty()) {
      if (!levels_.back().names.empty()) {
        CARREL_CHECK(look_at_next());
        continue;
      }
      levels_.pop_back();
      CARREL_CHECK(folder_.ascend());
    }
    return std::move(found_);
  }

 private:
  struct Level {
    ino_t inode = 0;
    // The names that are left.
    std::vector<std::string> names;
  };

  Result<> begin_folder(ino_t inode) {
    CARREL_TRY(std::vector<std::string> names, folder_.names());
    levels_.push_back({inode, std::move(names)});
    return {};
  }

  Result<> look_at_next() {
    const std::string name = std::move(levels_.back().names.back());
    levels_.back().names.pop_back();
    const ino_t here = levels_.back().inode;
    struct stat status{};
    if (::fstatat(folder_.holder_of(name), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
      return fail_errno("read", name);
    if (S_ISDIR(status.st_mode)) {
      parents_[status.st_ino] = here;
      CARREL_CHECK(folder_.descend(name));
      return begin_folder(status.st_ino);
    }
    if (!S_ISREG(status.st_mode) || status.st_nlink == 1 || folder_.layer_of(name) == 0) return {};
    const auto [first, is_first] = parents_.emplace(status.st_ino, here);
    if (is_first) return {};
    if (!found_.inodes.contains(status.st_ino)) found_.bytes += status.st_blocks * uint64_t{512};
    add_with_parents(first->first);
    add_with_parents(here);
    return {};
  }

  void add_with_parents(ino_t inode) {
    while (inode != 0 && found_.inodes.insert(inode).second) inode = parents_.at(inode);
  }

  MergedFolder folder_;
  std::vector<Level> levels_;
  // The folder in which each folder or linked file was first seen. Zero stands for the top.
  std::map<ino_t, ino_t> parents_;
  LinkedFiles found_;
};

// The copies first become a sealed layer, whole, so that a crash cannot separate a file's names.
Result<> unshare(const Work& work, const std::string& upper, uint64_t& room) {
  CARREL_TRY(const std::vector<Fd> layers, overlays::open_layers(wire::kContentInput, upper));
  CARREL_TRY(const LinkedFiles linked, LinkFinder(MergedFolder(layers)).run());
  if (linked.inodes.empty()) return {};
  if (linked.bytes > room) {
    const std::string action =
        concat("copy the conversation's ", format_size(linked.bytes), " of hard-linked files");
    return fail_errno(action, "", ENOSPC);
  }
  room -= linked.bytes;
  const std::string layer = random_id();
  const std::string sealed = overlays::sealed_path(layer);
  CARREL_CHECK(copy_to_draft(work, MergedFolder(layers), layer, {.inodes = &linked.inodes}));
  CARREL_CHECK(sync_file_system("."));
  if (::rename(work.draft(layer).c_str(), sealed.c_str()) != 0) return fail_errno("make", sealed);
  CARREL_TRY(overlays::LayerNames stack, overlays::read_stack(wire::kContentInput, upper));
  stack.push_back(layer);
  CARREL_CHECK(overlays::write_stack(wire::kContentInput, upper, stack));
  CARREL_CHECK(take_over_top_layer(upper, stack));
  return remove_tree(sealed);
}

}  // namespace

Result<Image> perform(Work& work, const wire::UnshareHardLinks& call) {
  CARREL_TRY(const Fd lock, lock_review_mounts());
  uint64_t room = call.room;
  for (const std::string& upper : overlays::uppers_of(wire::kContentInput)) {
    if (overlays::has_own_hard_links(wire::kContentInput, upper)) continue;
    CARREL_CHECK(unshare(work, upper, room));
    CARREL_CHECK(overlays::note_own_hard_links(wire::kContentInput, upper));
  }
  return Image();
}

}  // namespace carrel::content
