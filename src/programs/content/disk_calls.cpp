#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"
#include "programs/content/builder.h"
#include "programs/content/calls.h"
#include "programs/content/layer_copy.h"
#include "programs/content/top_layer.h"

namespace carrel::archives {
namespace {

// Copies one of the input disk's layers into the draft folder, under the same name. /tmp is left
// out, because it does not survive a sandbox's sleep either.
Result<uint64_t> copy_into_draft(const Work& work, std::string_view layer, Sha256* hash,
                                 SharedFiles* shared = nullptr) {
  CARREL_TRY(const Fd from,
             open_at(wire::kContentInput, std::string(layer), O_RDONLY | O_DIRECTORY));
  CARREL_TRY(const Fd to, work.make_draft(layer));
  // The spare folder is overlayfs's work folder, which a copied disk needs anyway, and needs empty.
  CARREL_TRY(const Fd spare, work.make_draft(concat(layer, layout::kWorkSuffix)));
  return copy_layer({.from = from.get(),
                     .to = to.get(),
                     .skip = layer == layout::kRootLayer ? "tmp" : "",
                     .spare = spare.get(),
                     .hash = hash,
                     .shared = shared});
}

Result<std::string> shell_of_stack(const Work& work, const Image& parent) {
  Stack stack;
  std::vector<std::string> folders;
  folders.reserve(parent.layers.size() + 1);
  for (const std::string& layer : parent.layers)
    folders.push_back(concat(layout::kLayers, "/", layer));
  folders.push_back(work.draft(layout::kRootLayer));
  for (const std::string& folder : folders) {
    CARREL_TRY(Fd opened, open_path(folder, O_RDONLY | O_DIRECTORY));
    stack.push(std::move(opened));
  }
  return find_shell(stack);
}

}  // namespace

Result<Image> perform(Work& work, const wire::CopyDisk& call) {
  CARREL_TRY(const auto shared, SharedFiles::open(call.shared_files));
  for (const std::string_view layer : layout::kWritableLayers)
    CARREL_CHECK(copy_into_draft(work, layer, nullptr, shared.get()));
  if (exists(path_of(wire::kContentInput, layout::kReview)))
    CARREL_CHECK(copy_into_draft(work, layout::kReview, nullptr, shared.get()));
  if (shared) shared->forget_unused();
  // The sandbox's root user must be able to traverse the disk's folder.
  if (::chmod(work.draft("").c_str(), 0755) != 0) return fail_errno("set the mode of a disk");
  return Image();
}

Result<Image> perform(Work& work, const wire::CommitImage& call) {
  Image image = call.parent;
  if (image.layers.size() >= kMostLayers) return too_many_layers();
  NewLayers added;
  for (const std::string_view layer : layout::kWritableLayers) {
    Sha256 hash;
    hash.add(concat(image.digest, " ", layer, " "));
    CARREL_TRY(const uint64_t size, copy_into_draft(work, layer, &hash));
    CARREL_TRY(const auto names, list_directory(work.draft(layer)));
    const bool is_root = layer == layout::kRootLayer;
    if (!is_root && names.empty()) continue;
    image.digest = hash.digest();
    image.size += size;
    (is_root ? image.layers : image.usr_layers).push_back(layer_name(image.digest));
    added.add(work.draft(layer), layer_name(image.digest), size);
  }
  if (!image.on_host) {
    CARREL_TRY(const std::string shell, shell_of_stack(work, call.parent));
    if (std::exchange(image.has_bash, shell.ends_with("bash")) != image.has_bash)
      image.variables.push_back("SHELL=" + shell);
  }
  CARREL_CHECK(added.publish());
  return image;
}

}  // namespace carrel::archives
