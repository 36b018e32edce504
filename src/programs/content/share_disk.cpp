// Performs a wire::ShareDisk.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "overlays/layer_stack.h"
#include "programs/content/calls.h"
#include "programs/content/disk_copy.h"

namespace carrel::content {
namespace {

using overlays::LayerNames;
using overlays::Listing;
using overlays::MergedFolder;

// A listing holds every path whole, so its size grows with the square of the depth.
constexpr size_t kDeepestListing = 400;

// Gives one writable folder of the draft the layers that show what the input's folder shows.
class UpperSharer {
 public:
  UpperSharer(const Work& work, const Fd& draft, std::string upper)
      : work_(work), draft_(draft), upper_(std::move(upper)) {}

  Result<> run(bool is_running) {
    CARREL_TRY(folder_, open_at(wire::kContentInput, upper_, O_RDONLY | O_DIRECTORY));
    CARREL_TRY(stack_, overlays::read_stack(wire::kContentInput, upper_));
    return is_running ? copy_changes() : seal();
  }

 private:
  // Nothing is copied: the folder itself becomes a sealed layer of both disks.
  Result<> seal() {
    if (upper_ == layout::kRootLayer) CARREL_CHECK(remove_passing_folders(folder_.get()));
    CARREL_TRY(const auto names, list_directory(folder_.get()));
    if (names.empty()) return overlays::write_stack(draft_.get(), upper_, stack_);
    CARREL_CHECK(remove_tree(path_of(wire::kContentInput, layout::kLastCopy)));
    if (stack_.size() >= overlays::kDeepestStack) CARREL_CHECK(shorten_stack());
    const std::string layer = random_id();
    CARREL_TRY(const Fd empty, work_.make_draft(layer));
    CARREL_CHECK(copy_folder_status(folder_.get(), empty));
    // The layer is named while it is empty, so that a crash at any point changes no file.
    CARREL_CHECK(publish(layer, stack_));
    CARREL_CHECK(overlays::write_stack(wire::kContentInput, upper_, stack_));
    if (::renameat2(wire::kContentInput, upper_.c_str(), AT_FDCWD,
                    overlays::sealed_path(layer).c_str(), RENAME_EXCHANGE) != 0)
      return fail_errno("share", upper_);
    return {};
  }

  // Replaces the sealed layers by one copy of them all.
  Result<> shorten_stack() {
    const std::string layer = random_id();
    CARREL_TRY(const auto all, overlays::open_layers(wire::kContentInput, upper_));
    CARREL_CHECK(copy_to_draft(work_, MergedFolder(std::span(all).subspan(1)), layer, {}));
    CARREL_CHECK(sync_file_system("."));
    stack_.clear();
    CARREL_CHECK(publish(layer, stack_));
    return overlays::write_stack(wire::kContentInput, upper_, stack_);
  }

  // A mounted folder cannot be sealed. It is copied, as far as it differs from its last copy.
  Result<> copy_changes() {
    const std::string record = concat(layout::kLastCopy, "/", stable_hash(upper_));
    Listing now;
    CARREL_TRY(const bool is_listed, list(folder_, "", 0, now));
    if (!is_listed) return copy_unlisted();
    CARREL_TRY(LayerNames layers, overlays::read_stack(wire::kContentInput, record));
    const std::optional<Listing> earlier = listing_of(layers);
    if (!earlier) layers = stack_;
    overlays::LayerDelta delta = delta_between(earlier.value_or(Listing()), now);
    // In a review mount, a file of the host's that the copy hid would count as deleted.
    if (delta.hides_more && upper_.starts_with(layout::kReview)) {
      layers = stack_;
      delta = delta_between(Listing(), now);
    }
    if (delta.empty()) return overlays::write_stack(draft_.get(), upper_, layers);
    const std::string layer = random_id();
    if (layers.size() >= overlays::kDeepestStack) {
      CARREL_CHECK(copy_whole(work_, upper_, layer));
      layers.clear();
    } else {
      CARREL_CHECK(copy_to_draft(work_, MergedFolder({&folder_, 1}), layer, {.delta = &delta}));
    }
    CARREL_CHECK(publish(layer, layers));
    CARREL_CHECK(
        replace_file(overlays::listing_path(layer), heading() + format_listing(now), 0600));
    CARREL_CHECK(make_directories(path_of(wire::kContentInput, layout::kLastCopy), 0700));
    return overlays::write_stack(wire::kContentInput, record, layers);
  }

  // Copies all of the folder, and leaves the record of its last copy as it is.
  Result<> copy_unlisted() {
    const std::string layer = random_id();
    LayerNames layers;
    if (stack_.size() >= overlays::kDeepestStack) {
      CARREL_CHECK(copy_whole(work_, upper_, layer));
    } else {
      layers = stack_;
      CARREL_CHECK(copy_to_draft(work_, MergedFolder({&folder_, 1}), layer,
                                 {.skips = std::bind_front(is_left_out, upper_)}));
    }
    return publish(layer, layers);
  }

  // After a power cut the last copy may have names without their content, so it serves for one
  // boot.
  std::string heading() const { return concat("1 ", boot_id(), " ", join(stack_, " "), "\n"); }

  std::optional<Listing> listing_of(const LayerNames& last_copy) const {
    // On tmpfs, a write through mmap leaves no trace in a file's times.
    struct statfs place{};
    if (last_copy.empty() || ::fstatfs(folder_.get(), &place) != 0 || place.f_type == TMPFS_MAGIC)
      return std::nullopt;
    const std::string text =
        read_file(overlays::listing_path(last_copy.back()), SIZE_MAX).value_or("");
    if (!text.starts_with(heading())) return std::nullopt;
    return overlays::parse_listing(std::string_view(text).substr(heading().size()));
  }

  // Returns false if folders are nested too deeply for a listing.
  Result<bool> list(const Fd& folder, const std::string& prefix, size_t depth,
                    Listing& listing) const {
    if (depth > kDeepestListing) return false;
    CARREL_TRY(const auto names, list_directory(folder.get()));
    for (const std::string& name : names) {
      const std::string path = overlays::child_path(prefix, name);
      if (is_left_out(upper_, path)) continue;
      overlays::ListedEntry& listed = listing[path] = {overlays::look(folder.get(), name)};
      if (!listed.entry.is_folder()) continue;
      const Fd inner = overlays::open_folder(folder.get(), name);
      listed.is_opaque = overlays::is_opaque(inner);
      CARREL_TRY(const bool is_listed, list(inner, path, depth + 1, listing));
      if (!is_listed) return false;
    }
    return true;
  }

  // The draft names the layer before it exists, so that the daemon deletes it with a failed draft.
  Result<> publish(const std::string& layer, LayerNames& layers) const {
    layers.push_back(layer);
    CARREL_CHECK(overlays::write_stack(draft_.get(), upper_, layers));
    if (::rename(work_.draft(layer).c_str(), overlays::sealed_path(layer).c_str()) != 0)
      return fail_errno("share", upper_);
    return {};
  }

  const Work& work_;
  const Fd& draft_;
  std::string upper_;
  Fd folder_;
  LayerNames stack_;
};

}  // namespace

Result<Image> perform(Work& work, const wire::ShareDisk& call) {
  CARREL_TRY(const Fd lock, lock_review_mounts());
  CARREL_CHECK(draft_empty_disk(work));
  CARREL_TRY(const Fd draft, open_path(work.draft(""), O_PATH | O_DIRECTORY));
  for (const std::string& upper : overlays::uppers_of(wire::kContentInput))
    CARREL_CHECK(UpperSharer(work, draft, upper).run(call.is_running));
  return Image();
}

}  // namespace carrel::content
