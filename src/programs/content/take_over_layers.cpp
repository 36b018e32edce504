// Performs a wire::TakeOverLayers.
#include <fcntl.h>

#include <array>
#include <cstdio>

#include "lib/base/files.h"
#include "overlays/layer_stack.h"
#include "programs/content/calls.h"
#include "programs/content/disk_copy.h"

namespace carrel::archives {
namespace {

// Moves into `upper` all that shows of `lower`. The two together show the same after every step, so
// a crash changes no file.
Result<> move_up(const Fd& lower, const Fd& upper, size_t depth) {
  if (depth > kDeepestFolder) return too_deep();
  struct stat status{};
  if (::fstat(upper.get(), &status) != 0) return fail_errno("read a layer");
  CARREL_TRY(const auto names, list_directory(lower.get()));
  for (const std::string& name : names) {
    const overlays::Entry ours = overlays::look(upper.get(), name);
    if (!ours.exists()) {
      if (overlays::look(lower.get(), name).is_whiteout())
        CARREL_CHECK(overlays::allow_whiteouts(upper));
      if (::renameat2(lower.get(), name.c_str(), upper.get(), name.c_str(), RENAME_NOREPLACE) != 0)
        return fail_errno("move", name);
    }
    if (!ours.is_folder()) continue;
    CARREL_TRY(const Fd inner, open_at(upper.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    if (overlays::is_opaque(inner)) continue;
    if (overlays::look(lower.get(), name).is_folder()) {
      CARREL_TRY(const Fd below, open_at(lower.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
      CARREL_CHECK(overlays::allow_whiteouts(inner));
      CARREL_CHECK(move_up(below, inner, depth + 1));
      if (!overlays::is_opaque(below)) continue;
    }
    CARREL_CHECK(overlays::set_opaque(inner, true));
  }
  ::futimens(upper.get(), std::array{status.st_atim, status.st_mtim}.data());
  return {};
}

}  // namespace

Result<Image> perform(Work& /*work*/, const wire::TakeOverLayers& call) {
  CARREL_TRY(const Fd lock, lock_review_mounts());
  for (const std::string& upper : overlays::uppers_of(wire::kContentInput)) {
    CARREL_TRY(overlays::LayerNames stack, overlays::read_stack(wire::kContentInput, upper));
    while (!stack.empty() && std::ranges::count(call.layers, stack.back()) > 0) {
      CARREL_TRY(const std::vector<Fd> layers, overlays::open_layers(wire::kContentInput, upper));
      CARREL_CHECK(move_up(layers[1], layers[0], 0));
      stack.pop_back();
      CARREL_CHECK(overlays::write_stack(wire::kContentInput, upper, stack));
    }
  }
  return Image();
}

}  // namespace carrel::archives
