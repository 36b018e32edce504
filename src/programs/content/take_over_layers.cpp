#include "programs/content/take_over_layers.h"

#include <fcntl.h>

#include <array>
#include <cstdio>

#include "lib/base/files.h"
#include "programs/content/calls.h"
#include "programs/content/disk_copy.h"

namespace carrel::content {
namespace {

// Moves into `upper` all that shows of `lower`. The two together show the same after every step, so
// a crash changes no file. No sandbox runs on them, so the walk can climb back through "..", which
// lets it go to any depth.
class LayerMover {
 public:
  LayerMover(Fd lower, Fd upper) : lower_(std::move(lower)), upper_(std::move(upper)) {}

  Result<> run() {
    CARREL_CHECK(begin_folder());
    while (!levels_.empty())
      CARREL_CHECK(levels_.back().names.empty() ? finish_folder() : move_next());
    return {};
  }

 private:
  struct Level {
    // The lower folder's names that are left.
    std::vector<std::string> names;
    // The upper folder's times, which each move changes.
    std::array<timespec, 2> times;
  };

  Result<> begin_folder() {
    struct stat status{};
    if (::fstat(upper_.get(), &status) != 0) return fail_errno("read a layer");
    CARREL_TRY(auto names, list_directory(lower_.get()));
    levels_.push_back({std::move(names), {status.st_atim, status.st_mtim}});
    return {};
  }

  Result<> move_next() {
    const std::string name = std::move(levels_.back().names.back());
    levels_.back().names.pop_back();
    const overlays::Entry ours = overlays::look(upper_.get(), name);
    const overlays::Entry below = overlays::look(lower_.get(), name);
    if (!ours.exists()) {
      if (below.is_whiteout()) CARREL_CHECK(overlays::allow_whiteouts(upper_));
      if (::renameat2(lower_.get(), name.c_str(), upper_.get(), name.c_str(), RENAME_NOREPLACE) !=
          0)
        return fail_errno("move", name);
    }
    if (!ours.is_folder()) return {};
    CARREL_TRY(Fd inner, open_at(upper_.get(), name, kFolderFlags));
    if (overlays::is_opaque(inner)) return {};
    if (!below.is_folder()) return overlays::set_opaque(inner, true);
    CARREL_CHECK(overlays::allow_whiteouts(inner));
    CARREL_TRY(lower_, open_at(lower_.get(), name, kFolderFlags));
    upper_ = std::move(inner);
    return begin_folder();
  }

  Result<> finish_folder() {
    ::futimens(upper_.get(), levels_.back().times.data());
    levels_.pop_back();
    if (levels_.empty()) return {};
    if (overlays::is_opaque(lower_)) CARREL_CHECK(overlays::set_opaque(upper_, true));
    CARREL_TRY(lower_, open_at(lower_.get(), "..", kFolderFlags));
    CARREL_TRY(upper_, open_at(upper_.get(), "..", kFolderFlags));
    return {};
  }

  static constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

  Fd lower_;
  Fd upper_;
  std::vector<Level> levels_;
};

}  // namespace

Result<> take_over_top_layer(const std::string& upper, overlays::LayerNames& stack) {
  CARREL_TRY(std::vector<Fd> layers, overlays::open_layers(wire::kContentInput, upper));
  CARREL_CHECK(LayerMover(std::move(layers[1]), std::move(layers[0])).run());
  stack.pop_back();
  return overlays::write_stack(wire::kContentInput, upper, stack);
}

Result<Image> perform(Work& /*work*/, const wire::TakeOverLayers& call) {
  CARREL_TRY(const Fd lock, lock_review_mounts());
  for (const std::string& upper : overlays::uppers_of(wire::kContentInput)) {
    CARREL_TRY(overlays::LayerNames stack, overlays::read_stack(wire::kContentInput, upper));
    while (!stack.empty() && std::ranges::count(call.layers, stack.back()) > 0)
      CARREL_CHECK(take_over_top_layer(upper, stack));
  }
  return Image();
}

}  // namespace carrel::content
