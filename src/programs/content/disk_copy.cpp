#include "programs/content/disk_copy.h"

#include <fcntl.h>
#include <sys/file.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "overlays/layer_stack.h"

namespace carrel::content {
namespace {

Result<> draft_review_mounts(const Work& work) {
  const Fd review = overlays::open_folder(wire::kContentInput, std::string(layout::kReview));
  if (!review) return {};
  const auto skips = [](const std::string& path) {
    return std::ranges::count(path, '/') > 1 || path.ends_with(overlays::kStackSuffix);
  };
  CARREL_CHECK(copy_to_draft(work, overlays::MergedFolder({&review, 1}), layout::kReview, {skips}));
  for (const std::string& mount : names_in(path_of(review.get()))) {
    // The kept bases never change. One that cannot be linked only turns a merge into a conflict.
    const std::string contents = concat(layout::kReview, "/", mount, "/contents/");
    for (const std::string& name : names_in(path_of(wire::kContentInput, contents))) {
      std::ignore = ::linkat(wire::kContentInput, (contents + name).c_str(), AT_FDCWD,
                             work.draft(contents + name).c_str(), 0);
    }
  }
  return {};
}

}  // namespace

bool is_left_out(const std::string& upper, const std::string& path) {
  return upper == layout::kRootLayer && std::ranges::count(layout::kPassingFolders, path) > 0;
}

Result<> remove_passing_folders(int root_layer) {
  for (const std::string_view name : layout::kPassingFolders)
    CARREL_CHECK(remove_tree(path_of(root_layer, name)));
  return {};
}

Result<uint64_t> copy_whole(const Work& work, const std::string& upper, std::string_view name,
                            Sha256* hash) {
  CARREL_TRY(const std::vector<Fd> layers, overlays::open_layers(wire::kContentInput, upper));
  return copy_to_draft(work, overlays::MergedFolder(layers), name,
                       {.skips = std::bind_front(is_left_out, upper), .hash = hash});
}

Result<> draft_empty_disk(const Work& work) {
  for (const std::string_view layer : layout::kWritableLayers) {
    CARREL_TRY(const Fd from,
               open_at(wire::kContentInput, std::string(layer), O_RDONLY | O_DIRECTORY));
    CARREL_TRY(const Fd to, work.make_draft(layer));
    CARREL_CHECK(copy_folder_status(from.get(), to));
    CARREL_CHECK(work.make_draft(concat(layer, layout::kWorkSuffix)));
  }
  CARREL_CHECK(draft_review_mounts(work));
  // The sandbox's root user must be able to traverse the disk's folder.
  if (::chmod(work.draft("").c_str(), 0755) != 0) return fail_errno("set the mode of a disk");
  return {};
}

Result<> draft_whole_disk(const Work& work) {
  CARREL_TRY(const Fd lock, lock_review_mounts());
  CARREL_CHECK(draft_empty_disk(work));
  for (const std::string& upper : overlays::uppers_of(wire::kContentInput))
    CARREL_CHECK(copy_whole(work, upper, upper));
  return {};
}

Result<Fd> lock_review_mounts() {
  Fd review = overlays::open_folder(wire::kContentInput, std::string(layout::kReview));
  if (review && ::flock(review.get(), LOCK_EX) != 0) return fail_errno("lock", "a disk");
  return review;
}

}  // namespace carrel::content
